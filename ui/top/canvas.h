/* A grid of character cells. Everything is drawn here, then copied to the terminal or printed.
 *
 * Drawing is clipped to a rectangle, and a cell only ever holds a printable character, so no text
 * can reach the terminal as a control sequence or spill into its neighbour. */
#ifndef ISOGC_UI_TOP_CANVAS_H
#define ISOGC_UI_TOP_CANVAS_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <wchar.h>

/* What a cell means. terminal.c picks the colours, or does without. */
typedef enum {
    STYLE_PLAIN,
    STYLE_DIM,
    STYLE_STRONG,
    STYLE_TITLE,
    STYLE_HEADING,  /* the row of column names, the current tab */
    STYLE_SELECTED, /* the cursor row, the sorted column, the key bar */
    STYLE_GOOD,
    STYLE_WARNING,
    STYLE_BAD,
    STYLE_MARK,
    STYLE_RESCUE,
    STYLE_DELETE,
    STYLE_ASSIST,
    STYLES
} Style;

typedef struct {
    wchar_t glyph; /* 0 in the right half of a wide character */
    Style style;
} Cell;

typedef struct {
    int width, height;
    bool unicode;  /* if not, lines and blocks are drawn with ASCII */
    bool coloured; /* if not, what colour would tell apart needs another glyph */
    Cell *cells;
} Canvas;

/* A rectangle of a canvas. Coordinates given to the functions below are relative to it. */
typedef struct {
    Canvas *canvas;
    int x, y, width, height;
} Area;

/* Blanks the canvas at this size, and returns all of it. */
Area canvas_reset(Canvas *canvas, int width, int height);
void canvas_free(Canvas *canvas);

/* Writes the rows as plain text, without trailing blanks. */
void canvas_print(const Canvas *canvas, FILE *out);

/* The part of the rectangle that lies inside the area. It may be empty. */
Area area_part(Area area, int x, int y, int width, int height);

/* Each cuts a strip off the area and returns it. */
Area area_take_top(Area *area, int height);
Area area_take_bottom(Area *area, int height);
Area area_take_left(Area *area, int width);
Area area_take_right(Area *area, int width);

bool area_contains(Area area, int canvas_x, int canvas_y);

void draw_glyph(Area area, int x, int y, Style style, wchar_t glyph);
void draw_fill(Area area, Style style, wchar_t glyph);

/* Text may be anything. What does not fit ends in an ellipsis. Returns the column after it. */
int draw_text(Area area, int x, int y, Style style, const char *text);
int draw_format(Area area, int x, int y, Style style, const char *format, ...)
    __attribute__((format(printf, 5, 6)));

/* Draws text that ends just before column `end`. */
void draw_right(Area area, int end, int y, Style style, const char *text);

/* Draws a titled frame and returns the space inside. The note goes top right, if it fits. */
Area draw_box(Area area, const char *title, const char *note);

/* The columns that draw_text needs for the text. */
int text_columns(const char *text);

static inline int int_min(int a, int b) {
    return a < b ? a : b;
}

static inline int int_max(int a, int b) {
    return a > b ? a : b;
}

/* Where the bounds cross, `low` wins. */
static inline int int_clamp(int value, int low, int high) {
    return int_max(low, int_min(value, high));
}

#endif
