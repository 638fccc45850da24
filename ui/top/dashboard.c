/* The main loop: update the model, draw it, wait for a key or the next tick. */
#include "ui/top/dashboard.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "ui/top/keys.h"
#include "ui/top/list.h"
#include "ui/top/screen.h"
#include "ui/top/terminal.h"

#define PLAYING_TICK_NS (100 * MILLISECOND)
#define MESSAGE_NS (4 * SECOND)

enum { WHEEL_ROWS = 3 };

void dashboard_watch(Dashboard *dashboard) {
    dashboard->live = live_open(&dashboard->only);
    dashboard->view.sort = COLUMN_HEAP;
}

bool dashboard_replay(Dashboard *dashboard, const char *path, Error *error) {
    dashboard->replay =
        replay_open(path, &dashboard->only, &dashboard->model, &dashboard->player, error);
    dashboard->view.player = &dashboard->player;
    /* The main process of the latest run is the one that ended last. */
    dashboard->view.sort = COLUMN_ENDED;
    return dashboard->replay;
}

void dashboard_close(Dashboard *dashboard) {
    if (dashboard->live)
        live_close(dashboard->live);
    if (dashboard->replay)
        replay_close(dashboard->replay);
    player_free(&dashboard->player);
    model_free(&dashboard->model);
    view_free(&dashboard->view);
    free(dashboard->only.pids);
}

static void collect(Dashboard *dashboard) {
    View *view = &dashboard->view;
    const Entry *entry = view_entry(view);
    if (!dashboard->live || !entry || entry->state != ENTRY_RUNNING) {
        view_say(view, "Only a running process can collect.");
        return;
    }
    dashboard->collecting_id = entry->id;
    dashboard->ticket = live_collect(dashboard->live, &dashboard->model, entry);
    view_say(view, "Asked %d to collect. An idle process starts when it next allocates.",
             entry->pid);
}

static void report_collection(Dashboard *dashboard) {
    const Entry *entry = model_find(&dashboard->model, dashboard->collecting_id);
    if (!entry || !live_collected(dashboard->live, &dashboard->model, entry, dashboard->ticket))
        return;
    dashboard->collecting_id = 0;
    view_say(&dashboard->view, "%d has collected.", entry->pid);
    dashboard->message_until_ns = now_monotonic_ns() + MESSAGE_NS / 2;
}

static void go_to_worst(Dashboard *dashboard) {
    View *view = &dashboard->view;
    const Entry *entry = view_entry(view);
    uint64_t time_ns = dashboard->replay && entry ? replay_worst_time(dashboard->replay, entry) : 0;
    if (!time_ns) {
        view_say(view, dashboard->replay ? "The history holds no pause of this process."
                                         : "That key is for a replay: isogc-top --db FILE");
        return;
    }
    dashboard->player.playing = false;
    player_go_to(&dashboard->player, time_ns);
}

/* Brings a replay's entries to the tape's position, and the rows into line with the entries. */
static void arrange(Dashboard *dashboard) {
    if (dashboard->replay)
        replay_update(dashboard->replay, &dashboard->model, player_time(&dashboard->player));
    view_arrange(&dashboard->view, &dashboard->model);
}

/* Returns false to quit. */
static bool obey(Dashboard *dashboard, Input input) {
    View *view = &dashboard->view;
    Command command = {DO_NOTHING, 0};
    if (input.kind == INPUT_KEY)
        command = key_command(view, input.key);
    else if (input.kind == INPUT_CLICK)
        command = view_click(view, input.x, input.y);
    else if (input.kind == INPUT_WHEEL)
        command = (Command){DO_MOVE, input.y * (view->page == PAGE_OVERVIEW ? 1 : WHEEL_ROWS)};
    if (command.action != DO_NOTHING) {
        view->message[0] = '\0';
        dashboard->message_until_ns = now_monotonic_ns() + MESSAGE_NS;
    }
    if (command.action == DO_COLLECT)
        collect(dashboard);
    else if (command.action == DO_WORST)
        go_to_worst(dashboard);
    else
        view_apply(view, command);
    view_arrange(view, &dashboard->model);
    return command.action != DO_QUIT && input.kind != INPUT_CLOSED;
}

static void tick(Dashboard *dashboard, uint64_t elapsed_ns) {
    View *view = &dashboard->view;
    if (now_monotonic_ns() > dashboard->message_until_ns)
        view->message[0] = '\0';
    if (dashboard->replay) {
        player_run(&dashboard->player, elapsed_ns);
        return;
    }
    if (!view->frozen)
        live_update(dashboard->live, &dashboard->model,
                    view->page == PAGE_PROCESSES ? 0 : view->selected);
    report_collection(dashboard);
}

static void draw(Dashboard *dashboard, Canvas *canvas) {
    View *view = &dashboard->view;
    arrange(dashboard);
    if (dashboard->live) {
        live_focus(dashboard->live, &dashboard->model, view_wanted(view));
    } else {
        replay_focus(dashboard->replay, &dashboard->model, view_wanted(view));
        if (replay_trouble(dashboard->replay))
            view_say(view, "%s", replay_trouble(dashboard->replay));
    }
    draw_screen(terminal_begin(canvas), &dashboard->model, view, &dashboard->only);
    terminal_show(canvas);
}

bool dashboard_run(Dashboard *dashboard, Error *error) {
    if (!terminal_open(error))
        return false;
    Canvas canvas = {.unicode = dashboard->unicode};
    uint64_t ticked_ns = 0;
    for (bool running = true; running;) {
        uint64_t period_ns = dashboard->player.playing ? PLAYING_TICK_NS : dashboard->delay_ns;
        uint64_t now = now_monotonic_ns();
        if (!ticked_ns || now - ticked_ns >= period_ns) {
            tick(dashboard, now - ticked_ns);
            ticked_ns = now;
        }
        draw(dashboard, &canvas);
        bool was_playing = dashboard->player.playing;
        /* Keys that piled up behind a slow frame are all obeyed before the next. */
        uint64_t wait_ns = u64_less(ticked_ns + period_ns, now_monotonic_ns());
        for (Input input; running && (input = terminal_read(wait_ns)).kind; wait_ns = 0)
            running = obey(dashboard, input);
        if (dashboard->player.playing && !was_playing)
            ticked_ns = now_monotonic_ns();
    }
    canvas_free(&canvas);
    terminal_close();
    return true;
}

static void wait_and_update(Dashboard *dashboard) {
    struct timespec delay = {(time_t)(dashboard->delay_ns / SECOND),
                             (long)(dashboard->delay_ns % SECOND)};
    nanosleep(&delay, NULL);
    live_update(dashboard->live, &dashboard->model, 0);
}

bool dashboard_print(Dashboard *dashboard, uint64_t times, Error *error) {
    Model *model = &dashboard->model;
    if (dashboard->live)
        live_update(dashboard->live, model, 0);
    for (uint64_t i = 0; i < (dashboard->live ? times : 1); i++) {
        /* A rate takes two readings. */
        if (dashboard->live && (i > 0 || model->count))
            wait_and_update(dashboard);
        arrange(dashboard);
        char summary[192];
        describe_model(model, summary, sizeof summary);
        printf("%sisogc-top  %s  %s\n", i ? "\n" : "",
               model->now_ns ? format_time(model->now_ns).text : "-", summary);
        print_list(&dashboard->view, dashboard->unicode, stdout);
        if (fflush(stdout) != 0 || ferror(stdout))
            return error_set(error, "cannot write the output: %s", strerror(errno));
    }
    if (dashboard->view.list.count == 0 && dashboard->only.count == 0)
        fputs("No process to show. Start one with: isogc run -- YOUR_PROGRAM\n", stderr);
    return true;
}
