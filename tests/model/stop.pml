/* Stopping, parked threads and the final rescue: collect/world.c and collect/pause.c.
 *
 * A thread passes the only pointer to an object between two tracked pages and its registers. It also
 * allocates, blocks and takes the registry's lock. Either a second thread or a signal handler of the
 * program's moves the pointer too, and the handler may get it as its signal's value. The driver
 * cleans a page, may nudge, and pauses; it may abandon its first pause at any step, and the kernel
 * may refuse a signal of that pause.
 *
 * Checked, in every interleaving:
 *   - a verdict finds the object marked
 *   - a held thread moves no pointer
 *   - no verdict falls between an allocation's reading the young colour and storing it
 *   - our signal never lands in a wrapped blocking call
 *   - nothing deadlocks, and a patient pause ends
 *
 * $FAULT leaves one safeguard out, which must then break one of these. Memory is sequentially
 * consistent here, as the accesses to states and to the mode are in the code.
 *
 * Left out: threads that start or exit, the heap's gate, and more than one marker. */

#define THREADS 2

/* The faults. */
#define STOPS_IN_ALLOCATOR 1
#define HANDLER_STAYS_PARKED 2
#define UNPARKS_WHILE_HELD 3
#define BLOCKS_WITH_SIGNAL_COMING 4
#define FORGETS_DUE_STOP 5
#define SCANS_BEFORE_ARMING 6
#define NUDGED_UNDER_REGISTRY 7
#define WAKES_BEFORE_RESUMING 8
#define FORGETS_OUTER_CONTEXT 9
#define UNPINS_WHILE_PARKED 10

mtype = { RUNNING, SIGNALLED, PARKED, HELD, STOPPED, NUDGING };

byte fault;

mtype mode = RUNNING;
mtype state[THREADS] = RUNNING;
bool registry_locked, asleep[THREADS];
byte sleepers;

/* The kernel's side of each thread. */
byte pending[THREADS];
bool in_interrupt[THREADS], masked[THREADS], in_call[THREADS], in_handler;

/* The first thread's Local. */
bool in_allocator, stop_is_due, in_registry;
byte steps; /* that it has taken */

/* The pointer is in a page, in a thread's registers or frames, or in a queued signal. */
#define PAGES 2
#define THREAD(t) (PAGES + t)
#define QUEUED THREAD(THREADS)
byte place = 0;
bool pinned;
bool dirty[PAGES] = true;
bool saved[THREADS]; /* the context that the thread left leads to it */
bool marked;
bit young;

#define is_parked(t) (state[t] == PARKED || state[t] == HELD)

inline lock_registry() {
    atomic { !registry_locked -> registry_locked = true }
}

inline move_pointer(t) {
    atomic {
        assert(state[t] != HELD);
        if
        :: place < PAGES -> dirty[place] = true; place = THREAD(t)
        :: place == THREAD(t) -> dirty[0] = true; place = 0
        :: place == THREAD(t) -> dirty[1] = true; place = 1
        :: else
        fi
    }
}

inline park(t) {
    saved[t] = place == THREAD(t);
    atomic { signal_coming = state[t] != RUNNING; state[t] = PARKED }
}

inline wait_until_running(t) {
    do
    :: atomic { mode == RUNNING -> break }
    :: atomic { mode != RUNNING -> sleepers++ }
       asleep[t] = mode != RUNNING;
       /* A signal ends the sleep too, so a handler never inherits one. */
       atomic { !asleep[t] -> sleepers-- }
    od
}

inline unpark(t) {
    do
    :: !is_parked(t) -> break
    :: is_parked(t) ->
       wait_until_running(t);
       atomic {
           if
           :: state[t] == PARKED || (fault == UNPARKS_WHILE_HELD && state[t] == HELD) ->
              state[t] = RUNNING; break
           :: else
           fi
       }
    od
}

/* On its way back from any system call, a thread takes the signals that have been sent. */
inline system_call(t) {
    !pending[t]
}

inline park_for_call(t) {
    do
    :: park(t);
       if
       :: signal_coming && fault != BLOCKS_WITH_SIGNAL_COMING -> unpark(t); system_call(t)
       :: else -> break
       fi
    od
}

/* A nudged thread may drive the cycle, which takes the registry's lock. */
inline assist(t) {
    if
    :: mode != STOPPED && t == 0 && (!in_registry || fault == NUDGED_UNDER_REGISTRY) ->
       atomic { !registry_locked -> skip }
    :: else
    fi
}

inline stop_now(t) {
    stop_is_due = false;
    masked[t] = true;
    park(t);
    assist(t);
    unpark(t);
    masked[t] = false;
    system_call(t)
}

proctype interrupt(byte t) {
    bool signal_coming, outer;
end:
    do
    :: atomic {
           pending[t] && !masked[t] ->
           assert(!in_call[t]);
           in_interrupt[t] = true;
           asleep[t] = false;
           pending[t]--
       }
again:
       if
       :: is_parked(t)
       :: !is_parked(t) && t == 0 && in_allocator && fault != STOPS_IN_ALLOCATOR ->
          stop_is_due = fault != FORGETS_DUE_STOP
       :: else ->
          outer = saved[t];
          park(t);
          assist(t);
          unpark(t);
          /* The handler's own context ends with it. */
          saved[t] = outer && fault != FORGETS_OUTER_CONTEXT
       fi;
       atomic {
           signal_coming = false;
           outer = false;
           if
           :: pending[t] -> pending[t]--; goto again
           :: else -> in_interrupt[t] = false
           fi
       }
    od
}

/* The program's own handler, which carries the pointer for a while. */
proctype handler() provided (!in_interrupt[0]) {
    bool signal_coming, was_parked, was_in_call;
end:
    atomic {
        !masked[0] && !in_registry && place != THREAD(0) ->
        in_handler = true;
        asleep[0] = false;
        was_in_call = in_call[0];
        in_call[0] = false;
        place = (place == QUEUED -> THREAD(0) : place)
    }
    pinned = pinned && fault != UNPINS_WHILE_PARKED;
    was_parked = is_parked(0) && fault != HANDLER_STAYS_PARKED;
    if
    :: was_parked -> unpark(0)
    :: else
    fi;
    pinned = false;
    move_pointer(0);
    if
    :: place == THREAD(0) -> move_pointer(0)
    :: else
    fi;
    if
    :: was_parked -> park_for_call(0)
    :: else
    fi;
    atomic { system_call(0); in_call[0] = was_in_call; in_handler = false }
}

proctype busy_thread() provided (!in_interrupt[0] && !in_handler) {
    bool signal_coming;
    bit colour;
    do
    :: steps < 2 ->
       steps++;
       if
       :: move_pointer(0)
       :: in_allocator = true;
          colour = young;
          atomic { assert(colour == young); colour = 0 }
          in_allocator = false;
          if
          :: stop_is_due -> stop_now(0)
          :: else
          fi
       :: park_for_call(0);
          in_call[0] = true;
          in_call[0] = false;
          unpark(0)
       :: in_registry = true;
          lock_registry();
          registry_locked = false;
          in_registry = false
       fi
    :: else -> break
    od
    /* From here it computes for ever, and only a signal stops it. */
}

proctype plain_thread() provided (!in_interrupt[1]) {
    move_pointer(1);
    move_pointer(1)
}

inline signal_if_running(t) {
    if
    :: atomic { state[t] == RUNNING -> state[t] = SIGNALLED }
       pending[t]++
    :: state[t] != RUNNING
    fi
}

inline resume() {
    for (i : 0 .. THREADS - 1) {
        atomic { state[i] = (state[i] == HELD -> PARKED : state[i]) }
    }
    wakes = fault == WAKES_BEFORE_RESUMING && sleepers;
    mode = RUNNING;
    registry_locked = false;
    wakes = (fault == WAKES_BEFORE_RESUMING -> wakes : sleepers > 0);
    atomic {
        asleep[0] = asleep[0] && !wakes;
        asleep[1] = asleep[1] && !wakes;
        wakes = false
    }
}

inline clean_page(page) {
    if
    :: fault == SCANS_BEFORE_ARMING -> marked = marked || place == page; dirty[page] = false
    :: else -> dirty[page] = false; marked = marked || place == page
    fi
}

proctype driver() {
    bool wakes, patient;
    byte i;
    clean_page(1);
    if
    :: lock_registry();
       mode = NUDGING;
       signal_if_running(0);
       resume();
       patient = true
    :: skip
    fi;
pause:
    lock_registry();
    mode = STOPPED;
    do
    :: state[0] == HELD && state[1] == HELD -> break
    :: atomic { state[0] == PARKED -> state[0] = HELD }
    :: atomic { state[1] == PARKED -> state[1] = HELD }
    :: atomic { state[0] == RUNNING -> state[0] = SIGNALLED } pending[0]++
    :: atomic { state[1] == RUNNING -> state[1] = SIGNALLED } pending[1]++
    :: atomic { !patient && state[0] == RUNNING -> state[0] = SIGNALLED }
       atomic { state[0] = (state[0] == SIGNALLED -> RUNNING : state[0]) }
    /* A thread has not answered in time, or the rescue overruns. */
    :: !patient ->
       resume();
       patient = true;
       goto pause
    od;
    marked = marked || saved[0] || saved[1] || pinned;
    marked = marked || (dirty[0] && place == 0) || (dirty[1] && place == 1);
    atomic { assert(marked); young = !young }
    resume()
}

init {
    atomic {
        c_code { now.fault = getenv("FAULT") ? atoi(getenv("FAULT")) : 0; };
        run interrupt(0);
        run busy_thread();
        /* Both at once would be too many states. An absent thread is one that stays blocked. */
        if
        :: state[1] = PARKED; run handler()
        :: state[1] = PARKED; run handler(); place = QUEUED; pinned = true
        :: run interrupt(1); run plain_thread(); steps = 1
        fi;
        run driver()
    }
}
