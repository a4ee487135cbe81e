/* The table of commands, and what comes from it: parsing, help and completion. */
#ifndef WEIRCTL_COMMANDS_H
#define WEIRCTL_COMMANDS_H

#include "weirctl.h"

struct command {
    const char *name; /* one word or two */
    /* Any of NAME, [NAME], [--flag], [--option VALUE] and [--option VALUE]... */
    const char *arguments;
    const char *help;
    int (*run)(const struct invocation *); /* NULL if the broker answers it */
};

/* The command that the first words spell; `second` may be NULL. */
const struct command *command_find(const char *first, const char *second);
/* Prints the help of each command that is, or starts with, `name`. Returns false if none does. */
bool command_print_help(const char *name);
void command_print_list(void);

/* Both add to the request, and give an exit status. */
int command_take_word(const struct command *, cJSON *request, const char *word);
/* `**words` is the option; they are left at its value, if it has one. */
int command_take_option(const struct command *, cJSON *request, char ***words);
int command_check_complete(const struct command *, const cJSON *request);

#endif
