#include "static/files.h"

#include <stdatomic.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/memory.h"
#include "dispatch/fixed.h"
#include "http/encoding.h"
#include "http/media_types.h"
#include "http/target.h"
#include "static/document_cache.h"
#include "static/file_answer.h"
#include "static/file_lookup.h"
#include "static/file_path.h"

struct files {
    struct handler handler;
    uint64_t id; /* never used again, so a reload leaves the caches behind */
    struct document_place place;
    const struct table *media_types;
    const struct handler *upstream;
};

/* Neither of the two: the answer is not yet known. */
struct outcome {
    struct stream *answer;
    enum http_error error;
};

/* The stream of a request that waits for the disk, or is refused. It then stands for the answer. */
struct visit {
    struct stream stream;
    const struct files *files;
    struct request *request;
    struct file_lookup *search;
    struct outcome outcome;
};

static struct outcome answered(struct stream *answer)
{
    return (struct outcome){answer, answer ? HTTP_OK : HTTP_ERROR_OVERLOADED};
}

static struct outcome refused(enum http_error error)
{
    return (struct outcome){NULL, error};
}

static struct outcome pass_on(const struct visit *visit, enum http_error otherwise)
{
    const struct handler *upstream = visit->files->upstream;

    return upstream ? answered(upstream->open(upstream, visit->request, visit->stream.owner))
                    : refused(otherwise);
}

static struct encoding_preference preference_of(const struct head *request)
{
    struct encoding_preference preference = {0};
    encoding_set left = ENCODINGS_ALL;

    for (enum encoding *next = preference.ranking;
         (*next = encoding_choose(request, left)) != ENCODING_IDENTITY; next++)
        left &= ~ENCODING_BIT(*next);
    return preference;
}

static bool ends_with_slash(struct slice path)
{
    return path.length && path.data[path.length - 1] == '/';
}

/* Relative links in an index work only below a slash. A stripped prefix leaves one that the client never
 * sent; a rewrite to a folder's slash is taken at its word. */
static bool needs_slash(const struct request *request, struct slice path)
{
    if (ends_with_slash(request->path))
        return false;
    return path.length ? !ends_with_slash(path) : request->prefix_length == request->path.length;
}

/* A browser would take what follows a leading `//` or `/\` for a host. */
static struct stream *redirect_to_slash(const struct request *request)
{
    struct buffer location = {0};
    struct slice rest = request->path, segment;

    while (path_next_segment(&rest, &segment)) {
        buffer_append_byte(&location, '/');
        for (size_t i = 0; i < segment.length; i++)
            buffer_append(&location,
                          segment.data[i] == '\\' ? SLICE("%5C") : (struct slice){&segment.data[i], 1});
    }
    buffer_append(&location, request->query.data ? SLICE("/?") : SLICE("/"));
    buffer_append(&location, request->query);

    struct head *head = location.failed ? NULL : fixed_head(301, buffer_length(&location));
    if (head)
        head_add_known(head, FIELD_LOCATION, head_copy(head, buffer_slice(&location)));
    buffer_clear(&location);
    return fixed_answer(head, SLICE(""));
}

static struct slice name_of(const struct files *files, const struct document *document)
{
    if (document->source == SOURCE_FILE)
        return document->path;
    return slice_from(document->source == SOURCE_INDEX ? files->place.index : files->place.fallback);
}

/* No outcome if that takes a file which is neither in memory nor open. */
static struct outcome answer_from(const struct visit *visit, struct document *document, int *fd)
{
    const struct request *request = visit->request;
    struct file_choice choice = {.document = document, .variant = ENCODING_IDENTITY};

    if (document->error)
        return refused(document->error);
    if (document->source == SOURCE_NONE)
        return pass_on(visit, HTTP_ERROR_NO_FILE);
    if (document->source == SOURCE_INDEX && needs_slash(request, document->path))
        return answered(redirect_to_slash(request));
    if (document->siblings)
        choice.variant = encoding_choose(request->head, document->siblings);
    if (!document->variants[choice.variant].bytes && *fd < 0)
        return (struct outcome){0};
    choice.media_type = media_type_of(visit->files->media_types, name_of(visit->files, document));
    choice.fd = fd;
    return answered(file_answer(request->head, &choice, visit->stream.owner));
}

static struct file_lookup *look_up(const struct visit *visit, struct slice path)
{
    struct encoding_preference preference = preference_of(visit->request->head);

    return file_lookup_start(visit->files->id, &visit->files->place, path, &preference, visit->stream.owner);
}

static struct outcome seek(struct visit *visit, struct slice path)
{
    struct document *cached = document_cache_find(visit->files->id, path);
    int no_fd = -1;
    struct outcome outcome = cached ? answer_from(visit, cached, &no_fd) : (struct outcome){0};

    if (!outcome.answer && !outcome.error) {
        visit->search = look_up(visit, path);
        return visit->search ? outcome : refused(HTTP_ERROR_FILES_BUSY);
    }
    if (document_cache_wants_refresh(cached)) {
        cached->refreshing = true;
        file_lookup_release(look_up(visit, path));
    }
    return outcome;
}

static bool is_for_upstream(const struct files *files, const struct head *request)
{
    return (request->method_id != METHOD_GET && request->method_id != METHOD_HEAD) ||
           (request->upgrades && files->upstream);
}

static struct outcome begin(struct visit *visit)
{
    char room[PATH_MAX];
    struct slice path;

    if (is_for_upstream(visit->files, visit->request->head))
        return pass_on(visit, HTTP_ERROR_FILE_METHOD);
    switch (file_path_from_target(visit->request->head->target, room, &path)) {
    case FILE_PATH_GOOD: return seek(visit, path);
    case FILE_PATH_IMPOSSIBLE: return pass_on(visit, HTTP_ERROR_NO_FILE);
    case FILE_PATH_HIDDEN: return refused(HTTP_ERROR_NO_FILE);
    }
    UNREACHABLE();
}

static struct visit *visit_of(struct stream *stream)
{
    return CONTAINER_OF(stream, struct visit, stream);
}

/* The answer, if there is one by now. */
static struct stream *settle(struct visit *visit)
{
    if (visit->search && visit->search->done) {
        visit->outcome = answer_from(visit, visit->search->document, &visit->search->fd);
        if (!visit->outcome.answer && !visit->outcome.error)
            visit->outcome.error = HTTP_ERROR_FILES_BUSY;
        file_lookup_release(visit->search);
        visit->search = NULL;
    }
    return visit->outcome.answer;
}

static enum stream_event peek(struct stream *stream, struct stream_item *item)
{
    struct visit *visit = visit_of(stream);
    struct stream *answer = settle(visit);

    if (!answer)
        return visit->outcome.error ? stream_failure(item, visit->outcome.error) : STREAM_WAIT;

    enum stream_event event = stream_peek(answer, item);
    stream_mirror(stream, answer);
    return event;
}

static void consume(struct stream *stream, size_t count)
{
    stream_consume(visit_of(stream)->outcome.answer, count);
}

static bool send_head(struct stream *stream, struct head *head)
{
    struct stream *answer = settle(visit_of(stream));

    if (!answer)
        return false;

    bool sent = stream_send_head(answer, head);
    stream_mirror(stream, answer);
    return sent;
}

static size_t send_data(struct stream *stream, struct slice data)
{
    return stream_send_data(visit_of(stream)->outcome.answer, data);
}

static bool send_end(struct stream *stream, const struct head *trailers)
{
    return stream_send_end(visit_of(stream)->outcome.answer, trailers);
}

static bool pass_bypass(struct stream *stream, bool sending, struct stream_direct_io *direct_io)
{
    struct stream *answer = visit_of(stream)->outcome.answer;

    return answer && stream_direct_io(answer, sending, direct_io);
}

static void release(struct stream *stream, enum http_error why)
{
    struct visit *visit = visit_of(stream);

    if (visit->outcome.answer)
        stream_release(visit->outcome.answer, why);
    file_lookup_release(visit->search);
    memory_give(visit, sizeof *visit);
}

static const struct stream_methods methods = {
    .peek = peek,
    .consume = consume,
    .send_head = send_head,
    .send_data = send_data,
    .send_end = send_end,
    .release = release,
    .direct_io = pass_bypass,
};

static struct stream *open_files(const struct handler *handler, struct request *request, struct task *owner)
{
    struct visit visit = {.stream = {.methods = &methods, .owner = owner},
                          .files = CONTAINER_OF(handler, struct files, handler),
                          .request = request};

    visit.outcome = begin(&visit);
    if (visit.outcome.answer)
        return visit.outcome.answer;

    struct visit *kept = memory_take(sizeof *kept);
    if (!kept) {
        file_lookup_release(visit.search);
        return NULL;
    }
    *kept = visit;
    return &kept->stream;
}

static bool hides(const struct files *files, struct slice name)
{
    return files->place.hides_scripts && document_is_script(name);
}

static void describe_files(const struct handler *handler, const struct request *request, struct buffer *out)
{
    const struct files *files = CONTAINER_OF(handler, struct files, handler);
    char room[PATH_MAX];
    struct slice path;
    enum file_path_kind verdict = file_path_from_target(request->head->target, room, &path);
    bool other_method = is_for_upstream(files, request->head);

    if (!other_method && verdict == FILE_PATH_HIDDEN) {
        buffer_printf(out, "404 %s: such a name is never served\n", http_status_reason(404));
        return;
    }
    if (!other_method && verdict == FILE_PATH_GOOD) {
        if (hides(files, path))
            buffer_append(out, SLICE("never the source of a script\n"));
        else
            buffer_printf(out, "the file %s/%.*s\n", files->place.folder, SLICE_ARGUMENTS(path));
        if (files->place.fallback && !hides(files, slice_from(files->place.fallback)))
            buffer_printf(out, "or else %s/%s\n", files->place.folder, files->place.fallback);
        buffer_append(out, SLICE("or else "));
    }

    unsigned status = other_method ? 405 : 404;
    if (files->upstream)
        files->upstream->describe(files->upstream, request, out);
    else
        buffer_printf(out, "%u %s\n", status, http_status_reason(status));
}

static const char *name_within(const struct setting *setting, const char *key, struct report *report)
{
    if (!setting)
        return NULL;

    const char *name = setting->text + strspn(setting->text, "/");
    struct slice rest = slice_from(name), segment;
    bool good = rest.length && !ends_with_slash(rest);
    while (path_next_segment(&rest, &segment))
        good &= !slice_equal(segment, SLICE(".."));
    if (!good)
        report_error(report, setting->origin,
                     "%s \"%s\" is not a file within the folder; write a name such as index.html", key,
                     setting->text);
    return name;
}

/* Also among several names, or before a query or a semicolon, as nginx has it. */
static bool names_script(const struct setting *setting, const char *key, struct report *report)
{
    for (const char *end = setting ? setting->text : ""; (end = strcasestr(end, ".php"));) {
        end += strlen(".php");
        if (*end && !strchr(" \t,;?", *end))
            continue;
        report_warning(
            report, setting->origin,
            "%s \"%s\" names a PHP script, which files cannot run; this route sends no .php file, so "
            "give it an upstream that runs them",
            key, setting->text);
        return true;
    }
    return false;
}

const struct handler *files_compile(struct arena *arena, const struct route_config *route,
                                    const struct handler *upstream, struct table *media_types,
                                    struct report *report)
{
    static _Atomic uint64_t last_id;
    struct files *files = ARENA_NEW(arena, struct files);
    const char *folder = route->files->text;
    struct stat status;

    if (stat(folder, &status) < 0 || !S_ISDIR(status.st_mode) || access(folder, X_OK) < 0)
        report_warning(report, route->files->origin,
                       "files \"%s\" is not a folder that this user can enter; nothing is served from it "
                       "until it is",
                       folder);
    media_types_load(media_types, arena);
    *files = (struct files){
        .handler = {open_files, describe_files},
        .id = ++last_id,
        .place = {folder, name_within(route->index, "index", report),
                  name_within(route->fallback, "fallback", report)},
        .media_types = media_types,
        .upstream = upstream,
    };
    files->place.hides_scripts = names_script(route->index, "index", report);
    files->place.hides_scripts |= names_script(route->fallback, "fallback", report);
    return &files->handler;
}
