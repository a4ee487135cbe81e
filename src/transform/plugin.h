/* The broker's side of weir/transform.h. */
#ifndef TRANSFORM_PLUGIN_H
#define TRANSFORM_PLUGIN_H

#include "base/loop.h"
#include "config/step.h"
#include "weir/transform.h"

struct plugin {
    weir_host host;
    struct heap *heap;
    const struct config_step *step;
    const weir_transformer *transformer;
    void *state;
};

/* The plugin must stay where it is until plugin_stop. */
weir_status plugin_start(struct plugin *, struct loop *, const struct config_step *, weir_fault *);
void plugin_stop(struct plugin *);

/* As the calls of edit.h, or WEIR_REFUSED to hold the message back. */
weir_status plugin_apply(struct plugin *, struct message *, struct arena *);

#endif
