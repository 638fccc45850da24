/* Finds the processes that use isogc, and notices when they end. The kernel decides what a user may
 * see: only who can open /proc/PID/fd gets at a process. */
#ifndef ISOGC_AGENT_DISCOVERY_H
#define ISOGC_AGENT_DISCOVERY_H

#include "agent/common/error.h"
#include "agent/process.h"

typedef struct Stranger Stranger;

/* Starts zeroed. */
typedef struct {
    Process **processes; /* in the order found; an ended one stays until it is removed */
    size_t count;
    size_t refused; /* processes that the last scan left out: other versions, or over the limit */

    size_t capacity;
    Stranger *strangers; /* every pid of the last scan, in order */
    size_t stranger_count;
    pid_t search_from;
} Discovery;

/* The most processes of one user that are held at once. */
enum { DISCOVERY_USER_LIMIT = 4096 };

/* Marks the processes that have ended, then appends the new ones. Call it once or twice a second.
 * Each process holds a descriptor, so the first scan raises the tool's RLIMIT_NOFILE. */
void discovery_scan(Discovery *discovery);

/* Only marks the processes that have ended. */
void discovery_check(Discovery *discovery);

/* Adds the instance that a process sent, unless it is known. Returns it if it is new. */
Process *discovery_adopt(Discovery *discovery, int memfd, pid_t pid);

/* Adds the instance that this pid has now, unless it is known. Returns it if it is new. */
Process *discovery_look_at(Discovery *discovery, pid_t pid);

/* Closes the process at this index; those after it move up. */
void discovery_remove(Discovery *discovery, size_t index);
void discovery_close(Discovery *discovery);

/* One process, outside any Discovery. Close it with process_close. */
Process *discovery_open(pid_t pid, Error *error);

/* Updates process->ended, and wait_status where the kernel tells. Returns whether it has ended. */
bool discovery_has_ended(Process *process);

/* Asks for a global cycle, and returns whether one ran within the time. The usual wait is 5 s for
 * it to start, which an idle process with no collector thread may never do, and 2 minutes for it to
 * end. */
#define DISCOVERY_USUAL_WAIT UINT64_MAX
bool discovery_await_cycle(Process *process, uint64_t timeout_ns);

#endif
