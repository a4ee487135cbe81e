/* Asking the broker. A connection carries one line of JSON each way. */
#include "remote.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/fault.h"

enum {
    PATIENCE_S = 60
};

struct remote {
    char path[PATH_MAX];
    struct sockaddr_un address;
    weir_fault fault;
};

/* A path too long for a socket's address is short from within its folder. */
static bool find_address(struct remote *remote)
{
    char *name = remote->path;
    char *slash = strrchr(name, '/');
    if (strlen(name) >= sizeof remote->address.sun_path && slash) {
        *slash = '\0';
        int result = chdir(remote->path);
        *slash = '/';
        if (result != 0)
            return false;
        name = slash + 1;
    }
    errno = ENAMETOOLONG;
    remote->address.sun_family = AF_UNIX;
    return (size_t)snprintf(remote->address.sun_path, sizeof remote->address.sun_path, "%s", name) <
           sizeof remote->address.sun_path;
}

static cJSON *note_unreachable(struct remote *remote)
{
    const char *hint = errno == EACCES ? "only the broker's own user may connect"
                                       : "is it running, and does -c name its file?";
    fault_set(&remote->fault, WEIR_UNREACHABLE, "cannot reach the broker at %.250s: %s; %s",
              remote->path, strerror(errno), hint);
    return NULL;
}

static bool send_all(int connection, span bytes)
{
    for (ssize_t sent; bytes.size > 0; bytes = span_after(bytes, (size_t)sent)) {
        sent = send(connection, bytes.data, bytes.size, MSG_NOSIGNAL);
        if (sent < 0)
            return false;
    }
    return true;
}

/* One page; NULL, with the fault, if there is none. */
static cJSON *exchange(struct remote *remote, const cJSON *request)
{
    int connection = socket(AF_UNIX, SOCK_STREAM, 0);
    FILE *stream = connection < 0 ? NULL : fdopen(connection, "r");
    if (!stream)
        return note_unreachable(remote);
    const struct timeval patience = {.tv_sec = PATIENCE_S};
    setsockopt(connection, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    setsockopt(connection, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
    if (connect(connection, (struct sockaddr *)&remote->address, sizeof remote->address) != 0) {
        note_unreachable(remote);
        fclose(stream);
        return NULL;
    }
    char *text = cJSON_PrintUnformatted(request);
    /* If the broker stops reading, its answer says why. */
    if (send_all(connection, span_of(text)))
        send_all(connection, SPAN("\n"));
    char *line = NULL;
    errno = 0;
    cJSON *answer = getline(&line, &(size_t){0}, stream) > 0 ? cJSON_Parse(line) : NULL;
    if (!answer)
        fault_set(&remote->fault, WEIR_CLOSED, "the broker %s",
                  errno == EAGAIN ? "did not answer within a minute"
                                  : "closed the connection without an answer");
    free(line);
    free(text);
    fclose(stream);
    return answer;
}

/* Lists are joined, counts are added, and of anything else the first that is not null stands. */
static void merge(cJSON *whole, cJSON *page)
{
    while (page->child) {
        cJSON *item = cJSON_DetachItemViaPointer(page, page->child);
        cJSON *known = cJSON_GetObjectItem(whole, item->string);
        if (!known || cJSON_IsNull(known)) {
            cJSON_Delete(cJSON_DetachItemViaPointer(whole, known));
            cJSON_AddItemToObject(whole, item->string, item);
            continue;
        }
        if (cJSON_IsNumber(known))
            cJSON_SetNumberHelper(known, known->valuedouble + item->valuedouble);
        while (cJSON_IsArray(known) && item->child)
            cJSON_AddItemToArray(known, cJSON_DetachItemViaPointer(item, item->child));
        cJSON_Delete(item);
    }
    cJSON_Delete(page);
}

/* Adds every page of the answer to `whole`; or an "error", and then returns false. */
static bool ask(struct remote *remote, cJSON *request, cJSON *whole)
{
    for (;;) {
        cJSON *page = exchange(remote, request);
        if (!page)
            return false;
        cJSON *next = cJSON_DetachItemFromObject(page, "next");
        merge(whole, page);
        cJSON_DeleteItemFromObject(request, "after");
        if (!next)
            return !cJSON_HasObjectItem(whole, "error");
        cJSON_AddItemToObject(request, "after", next);
    }
}

static bool ask_also(struct remote *remote, const char *command, cJSON *whole)
{
    cJSON *request = cJSON_CreateObject();
    cJSON_AddStringToObject(request, "command", command);
    bool is_answered = ask(remote, request, whole);
    cJSON_Delete(request);
    return is_answered;
}

static bool gather(struct remote *remote, const struct invocation *invocation, cJSON *whole)
{
    if (invocation->socket_path)
        snprintf(remote->path, sizeof remote->path, "%s", invocation->socket_path);
    else if (locate_socket(invocation->config_path, remote->path, &remote->fault) != WEIR_OK)
        return false;
    if (!find_address(remote))
        return note_unreachable(remote);
    return ask(remote, invocation->request, whole) &&
           (strcmp(weirctl_argument(invocation, "command"), "status") != 0 ||
            (ask_also(remote, "queues", whole) && ask_also(remote, "bridges", whole)));
}

int remote_run(const struct invocation *invocation)
{
    struct remote remote = {0};
    cJSON *whole = cJSON_CreateObject();
    bool is_answered = gather(&remote, invocation, whole);
    if (!is_answered && !cJSON_HasObjectItem(whole, "error"))
        cJSON_AddStringToObject(whole, "error", remote.fault.text);
    if (invocation->wants_json)
        weirctl_print_json(whole);
    else if (is_answered)
        view_print(weirctl_argument(invocation, "command"), whole);
    if (!is_answered)
        weirctl_fail("%s", cJSON_GetStringValue(cJSON_GetObjectItem(whole, "error")));
    cJSON_Delete(whole);
    return !is_answered;
}
