/* The terminal, through curses. Once opened it is restored however the program ends. */
#ifndef ISOGC_UI_TOP_TERMINAL_H
#define ISOGC_UI_TOP_TERMINAL_H

#include "agent/common/error.h"
#include "ui/top/canvas.h"

typedef struct {
    enum { INPUT_NONE, INPUT_KEY, INPUT_CLICK, INPUT_WHEEL, INPUT_REDRAW, INPUT_CLOSED } kind;
    int key;  /* a byte or a curses KEY_ code */
    int x, y; /* of a click; for the wheel, y is its direction */
} Input;

bool terminal_open(Error *error);
void terminal_close(void);

/* Blanks the canvas at the terminal's size. */
Area terminal_begin(Canvas *canvas);
void terminal_show(const Canvas *canvas);

/* Waits at most this long. */
Input terminal_read(uint64_t wait_ns);

#endif
