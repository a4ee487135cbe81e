/* wolfSSL's and cJSON's process-wide hooks, which every port shares. */
#ifndef HOOKS_HOOKS_H
#define HOOKS_HOOKS_H

#include "weir/port.h"

/* A port's `lend`. From now on, on this thread, the libraries take memory from `allocator`, and
 * wolfSSL takes the date and its random seeds from `port`; with NULL they use the C library's. What
 * wolfSSL has cached in the previous allocator is given back first, so that must still be usable.
 * Cheap enough to call at every switch between brokers. */
void hooks_lend(weir_port *port, weir_allocator *allocator);

#endif
