/* Curses, colours, the mouse, and putting the terminal back. */
#include "ui/top/terminal.h"

#define NCURSES_WIDECHAR 1
#include <curses.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <termios.h>
#include <unistd.h>

#include "agent/common/units.h"

enum { DEFAULT = -1, ESCAPE_WAIT_MS = 25, CONTROL_L = 12, KEY_WIDE_MOUSE = KEY_MAX + 1000 };

/* xterm's first mouse protocol ends at column 223, yet it is the one that curses uses under tmux
 * and screen. There we ask for the later one, and read it ourselves. */
#define OLD_MOUSE_PREFIX "\033[M"
#define WIDE_MOUSE_PREFIX "\033[<"
#define WIDE_MOUSE_ON "\033[?1006h"
#define MOUSE_OFF "\033[?1006l\033[?1000l"
enum { WIDE_LEFT_BUTTON = 0, WIDE_WHEEL_UP = 64, WIDE_WHEEL_DOWN = 65 };

/* Only the terminal's eight colours, so that the user's theme applies. */
static const struct {
    short foreground, background;
    attr_t with_colour, without;
} looks[STYLES] = {
    [STYLE_PLAIN] = {DEFAULT, DEFAULT, A_NORMAL, A_NORMAL},
    [STYLE_DIM] = {DEFAULT, DEFAULT, A_DIM, A_DIM},
    [STYLE_STRONG] = {DEFAULT, DEFAULT, A_BOLD, A_BOLD},
    [STYLE_TITLE] = {COLOR_CYAN, DEFAULT, A_BOLD, A_BOLD},
    [STYLE_HEADING] = {COLOR_BLACK, COLOR_GREEN, A_NORMAL, A_BOLD | A_UNDERLINE},
    [STYLE_SELECTED] = {COLOR_BLACK, COLOR_CYAN, A_NORMAL, A_REVERSE},
    [STYLE_GOOD] = {COLOR_GREEN, DEFAULT, A_NORMAL, A_NORMAL},
    [STYLE_WARNING] = {COLOR_YELLOW, DEFAULT, A_NORMAL, A_BOLD},
    [STYLE_BAD] = {COLOR_RED, DEFAULT, A_BOLD, A_BOLD},
    [STYLE_MARK] = {COLOR_CYAN, DEFAULT, A_NORMAL, A_NORMAL},
    [STYLE_RESCUE] = {COLOR_YELLOW, DEFAULT, A_NORMAL, A_NORMAL},
    [STYLE_DELETE] = {COLOR_MAGENTA, DEFAULT, A_NORMAL, A_NORMAL},
    [STYLE_ASSIST] = {COLOR_BLUE, DEFAULT, A_BOLD, A_NORMAL},
};

static SCREEN *screen;
static bool coloured;
static bool stale; /* curses may no longer hold what was last shown */

/* endwin is not safe in a signal handler, so what it would do is prepared beforehand. */
static struct termios first_modes;
static char farewell[256];

static void send(const char *codes) {
    (void)!write(STDOUT_FILENO, codes, strlen(codes));
}

static void restore_and_die(int signal) {
    if (tcgetpgrp(STDOUT_FILENO) == getpgrp()) {
        send(farewell);
        tcsetattr(STDOUT_FILENO, TCSANOW, &first_modes);
    }
    raise(signal);
}

static void prepare_farewell(void) {
    static const char *const steps[] = {"sgr0", "cnorm", "rmkx", "rmcup"};
    size_t length = 0;
    if (has_mouse())
        length = (size_t)snprintf(farewell, sizeof farewell, MOUSE_OFF);
    for (size_t i = 0; i < sizeof steps / sizeof steps[0] && length < sizeof farewell; i++) {
        const char *step = tigetstr(steps[i]);
        /* From '$' on, a capability asks for a delay. */
        if (step)
            length += (size_t)snprintf(farewell + length, sizeof farewell - length, "%.*s",
                                       (int)strcspn(step, "$"), step);
    }
}

/* Curses sees to SIGTSTP and SIGWINCH. What was ignored, as under nohup, stays ignored. */
static void catch_fatal_signals(void) {
    static const int signals[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGILL,    SIGTRAP, SIGABRT, SIGBUS,
                                  SIGFPE,  SIGUSR1, SIGSEGV, SIGUSR2,   SIGPIPE, SIGALRM, SIGTERM,
                                  SIGXCPU, SIGXFSZ, SIGSYS,  SIGVTALRM, SIGIO,   SIGPWR};
    struct sigaction action = {.sa_handler = restore_and_die, .sa_flags = (int)SA_RESETHAND};
    for (size_t i = 0; i < sizeof signals / sizeof signals[0]; i++) {
        struct sigaction before;
        if (sigaction(signals[i], NULL, &before) == 0 && before.sa_handler != SIG_IGN)
            sigaction(signals[i], &action, NULL);
    }
}

static void start_mouse(void) {
    mousemask(BUTTON1_PRESSED | BUTTON4_PRESSED | BUTTON5_PRESSED, NULL);
    mouseinterval(0);
    const char *prefix = tigetstr("kmous");
    if (prefix && strcmp(prefix, OLD_MOUSE_PREFIX) == 0) {
        define_key(WIDE_MOUSE_PREFIX, KEY_WIDE_MOUSE);
        send(WIDE_MOUSE_ON);
    }
}

bool terminal_open(Error *error) {
    tcgetattr(STDOUT_FILENO, &first_modes);
    screen = newterm(NULL, stdout, stdin);
    if (!screen || !tigetstr("cup")) {
        terminal_close();
        const char *name = getenv("TERM");
        return error_set(error, "cannot draw on a terminal of type '%s'; set TERM, or use --batch",
                         name ? name : "");
    }
    atexit(terminal_close);
    /* Until it has been suspended once, ncurses makes a write for every move of the cursor. */
    endwin();
    refresh();
    start_mouse();
    prepare_farewell();
    catch_fatal_signals();
    cbreak();
    noecho();
    curs_set(0);
    keypad(stdscr, TRUE);
    nodelay(stdscr, TRUE);
    set_escdelay(ESCAPE_WAIT_MS);
    const char *no_color = getenv("NO_COLOR");
    coloured = !(no_color && *no_color) && has_colors() && start_color() == OK &&
               use_default_colors() == OK;
    for (int style = 1; coloured && style < STYLES; style++)
        init_pair((short)style, looks[style].foreground, looks[style].background);
    return true;
}

void terminal_close(void) {
    if (!screen)
        return;
    if (has_mouse())
        send(MOUSE_OFF);
    endwin();
    delscreen(screen);
    screen = NULL;
    farewell[0] = '\0';
}

Area terminal_begin(Canvas *canvas) {
    canvas->coloured = coloured;
    return canvas_reset(canvas, COLS, LINES);
}

/* Handing a cell to curses costs more than drawing it, so unchanged ones are skipped. */
void terminal_show(const Canvas *canvas) {
    static Canvas shown;
    stale |= shown.width != canvas->width || shown.height != canvas->height;
    if (stale)
        canvas_reset(&shown, canvas->width, canvas->height);
    for (int y = 0; y < canvas->height; y++) {
        for (int x = 0; x < canvas->width; x++) {
            Cell cell = canvas->cells[y * canvas->width + x];
            Cell *old = &shown.cells[y * canvas->width + x];
            if (!stale && cell.glyph == old->glyph && cell.style == old->style)
                continue;
            *old = cell;
            if (!cell.glyph)
                continue;
            cchar_t character;
            setcchar(&character, (wchar_t[]){cell.glyph, 0},
                     coloured ? looks[cell.style].with_colour : looks[cell.style].without,
                     (short)(coloured ? cell.style : 0), NULL);
            mvadd_wch(y, x, &character);
        }
    }
    stale = false;
    refresh();
}

static Input read_mouse(void) {
    MEVENT event;
    if (getmouse(&event) != OK)
        return (Input){.kind = INPUT_REDRAW};
    if (event.bstate & (BUTTON4_PRESSED | BUTTON5_PRESSED))
        return (Input){.kind = INPUT_WHEEL, .y = event.bstate & BUTTON4_PRESSED ? -1 : 1};
    return (Input){.kind = event.bstate & BUTTON1_PRESSED ? INPUT_CLICK : INPUT_REDRAW,
                   .x = event.x,
                   .y = event.y};
}

/* The rest of the report is "BUTTON;X;Y", then M for a press or m for a release. */
static Input read_wide_mouse(void) {
    int numbers[3] = {0}, count = 0, key;
    timeout(ESCAPE_WAIT_MS);
    while (((key = getch()) >= '0' && key <= '9') || (key == ';' && count < 2)) {
        if (key == ';')
            count++;
        else
            numbers[count] = int_min(numbers[count] * 10 + key - '0', SHRT_MAX);
    }
    timeout(0);
    if (key == 'M' && (numbers[0] == WIDE_WHEEL_UP || numbers[0] == WIDE_WHEEL_DOWN))
        return (Input){.kind = INPUT_WHEEL, .y = numbers[0] == WIDE_WHEEL_UP ? -1 : 1};
    bool pressed = key == 'M' && numbers[0] == WIDE_LEFT_BUTTON;
    return (Input){pressed ? INPUT_CLICK : INPUT_REDRAW, .x = numbers[1] - 1, .y = numbers[2] - 1};
}

Input terminal_read(uint64_t wait_ns) {
    int key = getch();
    if (key == ERR && wait_ns) {
        struct pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};
        poll(&input, 1, (int)((wait_ns + MILLISECOND - 1) / MILLISECOND));
        if (input.revents & (POLLHUP | POLLERR | POLLNVAL))
            return (Input){.kind = INPUT_CLOSED};
        key = getch();
    }
    if (key == KEY_MOUSE || key == KEY_WIDE_MOUSE)
        return key == KEY_MOUSE ? read_mouse() : read_wide_mouse();
    if (key == CONTROL_L)
        clearok(curscr, TRUE);
    if (key == KEY_RESIZE || key == CONTROL_L) {
        stale = true;
        return (Input){.kind = INPUT_REDRAW};
    }
    return (Input){.kind = key == ERR ? INPUT_NONE : INPUT_KEY, .key = key};
}
