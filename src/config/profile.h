/* What well-known upstream brokers allow, as presets for a bridge's keys. */
#ifndef CONFIG_PROFILE_H
#define CONFIG_PROFILE_H

#include "config/values.h"

/* Fills a uint8_t, which the two functions take; 0 is no profile. */
extern const struct config_type config_profile_type;

/* A JSON object of bridge keys. */
const char *config_profile_presets(uint8_t profile);
/* Fills in the presets that depend on other keys. */
bool config_profile_finish(struct loader *, uint8_t profile, struct config_bridge *);

#endif
