/* Writes a draft beside the file, and renames it at the end. */
#include "ui/export/output.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static char draft[PATH_MAX + 8];

static void remove_draft_and_die(int number) {
    unlink(draft);
    signal(number, SIG_DFL);
    raise(number);
}

static bool is_database(const char *path) {
    static const char MAGIC[] = "SQLite format 3";
    char start[sizeof MAGIC] = "";
    int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    bool found =
        fd >= 0 && read(fd, start, sizeof start) > 0 && !memcmp(start, MAGIC, sizeof MAGIC);
    if (fd >= 0)
        close(fd);
    return found;
}

static bool belongs_to_database(const char *path) {
    char main_file[PATH_MAX];
    const char *dash = strrchr(path, '-');
    bool journal = dash && (strcmp(dash, "-wal") == 0 || strcmp(dash, "-shm") == 0);
    snprintf(main_file, sizeof main_file, "%.*s", journal ? (int)(dash - path) : PATH_MAX - 1,
             path);
    return is_database(main_file);
}

static FILE *open_draft(const char *path, mode_t mode) {
    static const int FATAL[] = {SIGINT, SIGTERM, SIGHUP, SIGXFSZ};
    snprintf(draft, sizeof draft, "%s.XXXXXX", path);
    int fd = mkostemp(draft, O_CLOEXEC);
    if (fd < 0)
        return NULL;
    for (size_t i = 0; i < sizeof FATAL / sizeof *FATAL; i++)
        if (signal(FATAL[i], remove_draft_and_die) == SIG_IGN)
            signal(FATAL[i], SIG_IGN);
    fchmod(fd, mode);
    return checked(fdopen(fd, "w"));
}

bool output_open(Output *output, const char *path, Error *error) {
    *output = (Output){.file = stdout, .name = "the output"};
    if (!path || strcmp(path, "-") == 0 || strcmp(path, "/dev/stdout") == 0)
        return true;
    output->name = path;
    struct stat status;
    bool exists = stat(path, &status) == 0;
    if (exists && !S_ISREG(status.st_mode)) {
        output->file = fopen(path, "we");
    } else {
        if (!realpath(path, output->path))
            snprintf(output->path, sizeof output->path, "%s", path);
        if (belongs_to_database(output->path))
            return error_set(error, "will not overwrite %s: it belongs to a database", path);
        output->file = exists && access(path, W_OK) != 0
                           ? NULL
                           : open_draft(output->path, exists ? status.st_mode & 0777 : 0600);
    }
    return output->file || error_set(error, "cannot write %s: %s", path, strerror(errno));
}

bool output_close(Output *output, bool whole, Error *error) {
    bool written = !ferror(output->file);
    written = (output->file == stdout ? fflush(stdout) : fclose(output->file)) == 0 && written;
    if (whole && written && *output->path)
        written = rename(draft, output->path) == 0;
    if (whole && !written)
        error_set(error, "cannot write %s: %s", output->name, strerror(errno));
    if (!(whole && written) && *output->path)
        unlink(draft);
    return whole && written;
}
