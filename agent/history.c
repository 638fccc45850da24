/* Opens a history. Nothing is written until the file is known to be empty or one of ours. */
#include "agent/history.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "schema/history.h"

enum { LOCK_WAIT_MS = 5000, LOCK_RETRY_MS = 5 };

bool history_default_path(char path[PATH_MAX], Error *error) {
    const char *base = getenv("XDG_STATE_HOME"), *under = "";
    if (!base || *base != '/') {
        base = getenv("HOME");
        under = "/.local/state";
    }
    if (!base || !*base) {
        const struct passwd *user = getpwuid(geteuid());
        if (!user)
            return error_set(error, "there is no home folder for the history; name one with --db");
        base = user->pw_dir;
    }
    if (snprintf(path, PATH_MAX, "%s%s/isogc/history.db", base, under) >= PATH_MAX)
        return error_set(error, "the default history's path is too long; name one with --db");
    return true;
}

void history_tune_for_writing(sqlite3 *db) {
    /* A transaction fits the cache, and a checkpoint, which waits for the disk, is rare. Debian's
     * SQLite would also write zeros over every page that pruning frees. */
    sqlite3_exec(db,
                 "PRAGMA cache_size = -8192; PRAGMA wal_autocheckpoint = 4096;"
                 "PRAGMA secure_delete = FAST",
                 NULL, NULL, NULL);
}

bool history_explain(sqlite3 *db, Error *error) {
    const char *path = sqlite3_db_filename(db, "main");
    switch (sqlite3_errcode(db) & 0xff) {
    case SQLITE_FULL:
        return error_set(error, "cannot write %s: the disk is full", path);
    case SQLITE_BUSY:
    case SQLITE_LOCKED:
        return error_set(error, "%s is locked by another program", path);
    case SQLITE_NOTADB:
        return error_set(error, "%s is not an isogc history", path);
    case SQLITE_CORRUPT:
        return error_set(error, "%s is damaged: %s", path, sqlite3_errmsg(db));
    case SQLITE_IOERR:
    case SQLITE_CANTOPEN:
        if (sqlite3_system_errno(db) == ENOSPC ||
            sqlite3_extended_errcode(db) == SQLITE_IOERR_SHMSIZE)
            return error_set(error, "cannot write %s: the disk is full", path);
        return error_set(error, "%s: %s (%s)", path, sqlite3_errmsg(db),
                         strerror(sqlite3_system_errno(db)));
    default:
        return error_set(error, "%s: %s", path, sqlite3_errmsg(db));
    }
}

int64_t history_number(sqlite3 *db, const char *sql, int64_t otherwise) {
    sqlite3_stmt *query = NULL;
    if (sqlite3_prepare_v2(db, sql, -1, &query, NULL) != SQLITE_OK)
        return otherwise;
    if (sqlite3_step(query) == SQLITE_ROW && sqlite3_column_type(query, 0) != SQLITE_NULL)
        otherwise = sqlite3_column_int64(query, 0);
    sqlite3_finalize(query);
    return otherwise;
}

uint64_t history_number_at(sqlite3_stmt *row, int column) {
    int64_t number = sqlite3_column_int64(row, column);
    return number < 0 ? 0 : (uint64_t)number;
}

const char *history_text_at(sqlite3_stmt *row, int column) {
    const char *text = (const char *)sqlite3_column_text(row, column);
    return text ? text : "";
}

static bool execute(sqlite3 *db, const char *sql, Error *error) {
    return sqlite3_exec(db, sql, NULL, NULL, NULL) == SQLITE_OK || history_explain(db, error);
}

static void make_parents(char *path) {
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, 0700);
        *slash = '/';
    }
}

/* SQLite would create the file readable by all. Its journals take their mode from this one. */
static bool check_file(const char *path, HistoryAccess mode, Error *error) {
    struct stat status;
    if (mode == HISTORY_WRITE && stat(path, &status) != 0) {
        int file = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
        if (file < 0)
            return error_set(error, "cannot create %s: %s", path, strerror(errno));
        close(file);
    }
    if (stat(path, &status) != 0 && errno == ENOENT)
        return error_set(error, "there is no history at %s; 'isogc run -- CMD' records one", path);
    if (stat(path, &status) != 0 || access(path, mode == HISTORY_WRITE ? R_OK | W_OK : R_OK) != 0)
        return error_set(error, "cannot open %s: %s", path, strerror(errno));
    /* SQLite takes a file of one byte for an empty one. */
    if (!S_ISREG(status.st_mode) || status.st_size == 1)
        return error_set(error, "%s is not an isogc history", path);
    if (mode == HISTORY_WRITE && status.st_size == 0)
        chmod(path, 0600);
    return true;
}

/* The history's version, 0 for an empty file, or -1 if the file is of no use. */
static int read_version(sqlite3 *db, Error *error) {
    int64_t version = history_number(
        db,
        "SELECT CASE WHEN application_id = 0x69736763 AND user_version > 0 THEN user_version"
        " WHEN application_id = 0 AND user_version = 0 AND NOT EXISTS (SELECT 1 FROM sqlite_schema)"
        " THEN 0 ELSE -1 END FROM pragma_application_id, pragma_user_version",
        -2);
    _Static_assert(HISTORY_APPLICATION_ID == 0x69736763, "the query names the id");
    const char *path = sqlite3_db_filename(db, "main");
    if (version == -2)
        history_explain(db, error);
    else if (version == -1)
        error_set(error, "%s is not an isogc history", path);
    else if (version > schema_version())
        error_set(error,
                  "%s is from a newer isogc: its schema version is %d, and this one reads %d", path,
                  (int)version, schema_version());
    else
        return (int)version;
    return -1;
}

/* Switching to WAL does not wait for locks, and recorders that start together all try it. */
static bool enter_wal_mode(sqlite3 *db, Error *error) {
    int result = SQLITE_BUSY;
    sqlite3_busy_timeout(db, 0);
    for (int waited = 0; result == SQLITE_BUSY && waited < LOCK_WAIT_MS; waited += LOCK_RETRY_MS) {
        result = sqlite3_exec(db, "PRAGMA journal_mode = WAL", NULL, NULL, NULL);
        if (result == SQLITE_BUSY)
            sqlite3_sleep(LOCK_RETRY_MS);
    }
    sqlite3_busy_timeout(db, LOCK_WAIT_MS);
    return result == SQLITE_OK || history_explain(db, error);
}

static bool upgrade(sqlite3 *db, Error *error) {
    if (!execute(db, "BEGIN IMMEDIATE", error))
        return false;
    int version = read_version(db, error); /* another tool may have got the lock first */
    if (version < 0)
        return false;
    bool current = version == schema_version() && schema_is_complete(db);
    if (!current && schema_upgrade(db, version) != SQLITE_OK)
        return history_explain(db, error);
    return execute(db, "COMMIT", error);
}

/* Replaces the connection with one to a temporary copy. */
static bool switch_to_copy(sqlite3 **db, Error *error) {
    sqlite3 *copy = NULL;
    sqlite3_open("", &copy);
    sqlite3_backup *backup = sqlite3_backup_init(copy, "main", *db, "main");
    if (backup)
        sqlite3_backup_step(backup, -1);
    bool copied = (backup && sqlite3_backup_finish(backup) == SQLITE_OK) ||
                  error_set(error, "cannot copy %s to bring it up to date: %s",
                            sqlite3_db_filename(*db, "main"), sqlite3_errmsg(copy));
    sqlite3_close(*db);
    *db = copy;
    return copied;
}

/* As a URI, no file name has a special meaning. */
static sqlite3 *connect(const char *path, const char *parameters) {
    sqlite3_str *uri = sqlite3_str_new(NULL);
    sqlite3_str_appendall(uri, *path == '/' ? "file://" : "file:./");
    for (const char *at = path; *at; at++)
        sqlite3_str_appendf(uri, strchr("%?#", *at) ? "%%%02x" : "%c", *at);
    sqlite3_str_appendall(uri, parameters);
    char *text = checked(sqlite3_str_finish(uri));
    sqlite3 *db = NULL;
    sqlite3_open_v2(text, &db, SQLITE_OPEN_READWRITE | SQLITE_OPEN_URI | SQLITE_OPEN_NOMUTEX, NULL);
    sqlite3_free(text);
    sqlite3_busy_timeout(checked(db), LOCK_WAIT_MS);
    return db;
}

/* Reading in WAL mode creates a log beside the history. A reader that may not write could not
 * remove it again, and it would then lock the owner out. So if there is no log, and hence no
 * writer, such a reader takes the file as it stands. */
static bool is_archived(const char *path) {
    char name[PATH_MAX + sizeof "-wal"];
    if (!realpath(path, name))
        return false;
    stpcpy(strchr(name, '\0'), "-wal");
    return access(name, F_OK) != 0 && (access(path, W_OK) != 0 || access(dirname(name), W_OK) != 0);
}

static bool prepare(sqlite3 **db, HistoryAccess mode, Error *error) {
    int version = read_version(*db, error);
    if (version < 0)
        return false;
    if (mode == HISTORY_READ && version == 0)
        return error_set(error, "%s is empty, not an isogc history",
                         sqlite3_db_filename(*db, "main"));
    /* NORMAL cannot corrupt a file in WAL mode, and only a power cut loses commits. */
    if (!execute(*db, "PRAGMA synchronous = NORMAL; PRAGMA journal_size_limit = 67108864", error))
        return false;
    if (mode == HISTORY_WRITE && !enter_wal_mode(*db, error))
        return false;
    if (version == schema_version() && schema_is_complete(*db))
        return true;
    if (sqlite3_db_readonly(*db, "main") && !switch_to_copy(db, error))
        return false;
    return upgrade(*db, error);
}

sqlite3 *history_open(const char *path, HistoryAccess mode, Error *error) {
    char default_path[PATH_MAX];
    if (!path) {
        if (!history_default_path(default_path, error))
            return NULL;
        if (mode == HISTORY_WRITE)
            make_parents(default_path);
        path = default_path;
    }
    if (!check_file(path, mode, error))
        return NULL;
    bool archived = mode == HISTORY_READ && is_archived(path);
    sqlite3 *db = connect(path, archived ? "?mode=ro&immutable=1" : "");
    if (sqlite3_errcode(db) != SQLITE_OK)
        error_set(error, "cannot open %s: %s", path, sqlite3_errmsg(db));
    else if (prepare(&db, mode, error))
        return db;
    sqlite3_close(db);
    return NULL;
}
