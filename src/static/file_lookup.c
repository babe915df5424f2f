#include "static/file_lookup.h"

#include "base/memory.h"
#include "loop/clock.h"
#include "static/document_cache.h"
#include "static/file_reader.h"

static THREAD_POOL(finders, "files", THREAD_POOL_MOST_THREADS, 4096);

static void destroy(struct file_lookup *search)
{
    file_reader_discard(search->fd);
    document_release(search->document);
    memory_give(search, search->size);
}

static void load(struct job *job)
{
    struct file_lookup *search = CONTAINER_OF(job, struct file_lookup, job);

    search->fd = document_load(search->document, &search->place, &search->preference);
}

static void on_loaded(struct message *message)
{
    struct file_lookup *search = CONTAINER_OF(message, struct file_lookup, job.done);

    search->done = true;
    if (search->document->error != HTTP_ERROR_OVERLOADED)
        document_cache_add(search->document);
    if (search->owner)
        task_wake(search->owner);
    else
        destroy(search);
}

static size_t size_of(const char *string)
{
    return string ? strlen(string) + 1 : 0;
}

static const char *keep(char **room, const char *string)
{
    size_t size = size_of(string);

    *room += size;
    return string ? memcpy(*room - size, string, size) : NULL;
}

struct file_lookup *file_lookup_start(uint64_t owner_id, const struct document_place *place,
                                      struct slice path, const struct encoding_preference *preference,
                                      struct task *owner)
{
    size_t size = sizeof(struct file_lookup) + size_of(place->folder) + size_of(place->index) +
                  size_of(place->fallback);
    struct file_lookup *search = memory_take(size);

    if (!search)
        return NULL;
    *search = (struct file_lookup){.document = document_create(path),
                                   .fd = -1,
                                   .job = {.done.deliver = on_loaded, .work = load},
                                   .owner = owner,
                                   .preference = *preference,
                                   .size = size};

    char *room = search->strings;
    search->place.hides_scripts = place->hides_scripts;
    search->place.folder = keep(&room, place->folder);
    search->place.index = keep(&room, place->index);
    search->place.fallback = keep(&room, place->fallback);
    if (search->document) {
        search->document->owner_id = owner_id;
        search->document->asked_ms = clock_now_ms();
        if (thread_pool_submit(&finders, &search->job))
            return search;
    }
    destroy(search);
    return NULL;
}

void file_lookup_release(struct file_lookup *search)
{
    if (search && search->done)
        destroy(search);
    else if (search)
        search->owner = NULL;
}
