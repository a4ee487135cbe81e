/* weirctl: the command line. */
#include <stdio.h>

#include "commands.h"
#include "remote.h"

static void print_usage(void)
{
    puts("usage: weirctl [-c FILE] [--json] COMMAND ...\n"
         "\n"
         "Looks into a running Weir, and manages it.\n"
         "\n"
         "  -c, --config FILE  the broker's configuration, which says where its socket is\n"
         "  -s, --socket PATH  the socket itself, in place of that\n"
         "      --json         print JSON, for scripts\n"
         "      --version      print the version and exit\n"
         "  -h, --help         print this, or with a command its arguments, and exit\n"
         "\n"
         "Commands:");
    command_print_list();
}

const char *weirctl_argument(const struct invocation *invocation, const char *name)
{
    return cJSON_GetStringValue(cJSON_GetObjectItem(invocation->request, name));
}

bool weirctl_has_flag(const struct invocation *invocation, const char *name)
{
    return cJSON_IsTrue(cJSON_GetObjectItem(invocation->request, name));
}

struct parser {
    struct invocation invocation;
    char **words; /* the next to be read */
    const struct command *command;
    const char *group; /* a first word that is no command by itself */
    bool wants_help;
    bool wants_version;
    bool is_past_options;
};

static bool is_option(const char *word, const char *letter, const char *name)
{
    return strcmp(word, letter) == 0 || strcmp(word, name) == 0;
}

static int take_path(struct parser *parser, const char **path)
{
    const char *option = *parser->words++;
    *path = *parser->words;
    return *path ? 0 : weirctl_fail("a path must follow %s", option);
}

static int take_option(struct parser *parser)
{
    const char *word = *parser->words;
    if (is_option(word, "-c", "--config"))
        return take_path(parser, &parser->invocation.config_path);
    if (is_option(word, "-s", "--socket"))
        return take_path(parser, &parser->invocation.socket_path);
    if (is_option(word, "-h", "--help"))
        parser->wants_help = true;
    else if (strcmp(word, "--version") == 0)
        parser->wants_version = true;
    else if (strcmp(word, "--json") == 0)
        parser->invocation.wants_json = true;
    else if (strcmp(word, "--") == 0)
        parser->is_past_options = true;
    else if (parser->command)
        return command_take_option(parser->command, parser->invocation.request, &parser->words);
    else
        return weirctl_fail("unknown option %s; try 'weirctl --help'", word);
    return 0;
}

static int take_word(struct parser *parser)
{
    const char *word = *parser->words;
    if (parser->command)
        return command_take_word(parser->command, parser->invocation.request, word);
    if (parser->group)
        return 0;
    if (strcmp(word, "help") == 0) {
        parser->wants_help = true;
        return 0;
    }
    parser->command = command_find(word, parser->words[1]);
    parser->group = parser->command ? parser->command->name : word;
    parser->words += parser->command && strchr(parser->command->name, ' ');
    return 0;
}

static int run(struct parser *parser)
{
    struct invocation *invocation = &parser->invocation;
    for (; *parser->words; parser->words++) {
        const char *word = *parser->words;
        bool is_word = parser->is_past_options || word[0] != '-' || !word[1];
        if ((is_word ? take_word(parser) : take_option(parser)) != 0)
            return 1;
    }
    if (parser->wants_version)
        return puts("weirctl " WEIR_VERSION) < 0;
    if (!parser->command || parser->wants_help) {
        if (!parser->group)
            print_usage();
        else if (!command_print_help(parser->group))
            return weirctl_fail("unknown command %s; try 'weirctl --help'", parser->group);
        return parser->wants_help ? 0 : weirctl_fail("give one of these commands");
    }
    if (command_check_complete(parser->command, invocation->request) != 0)
        return 1;
    cJSON_AddStringToObject(invocation->request, "command", parser->command->name);
    return parser->command->run ? parser->command->run(invocation) : remote_run(invocation);
}

int main(int argc, char **argv)
{
    struct parser parser = {.invocation.request = cJSON_CreateObject(), .words = argv + (argc > 0)};
    int status = run(&parser);
    cJSON_Delete(parser.invocation.request);
    if (fflush(stdout) != 0 || ferror(stdout))
        return weirctl_fail("cannot write to standard output");
    return status;
}
