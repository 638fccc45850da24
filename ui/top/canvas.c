/* The cell grid: clipping, wide characters, and the ASCII stand-ins for lines and blocks. */
#include "ui/top/canvas.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "agent/common/error.h"
#include "agent/common/text.h"

Area canvas_reset(Canvas *canvas, int width, int height) {
    size_t count = (size_t)width * (size_t)height;
    canvas->cells = checked(reallocarray(canvas->cells, count + 1, sizeof(Cell)));
    canvas->width = width;
    canvas->height = height;
    for (size_t i = 0; i < count; i++)
        canvas->cells[i] = (Cell){L' ', STYLE_PLAIN};
    return (Area){canvas, 0, 0, width, height};
}

void canvas_free(Canvas *canvas) {
    free(canvas->cells);
    canvas->cells = NULL;
}

void canvas_print(const Canvas *canvas, FILE *out) {
    for (int y = 0; y < canvas->height; y++) {
        const Cell *row = &canvas->cells[y * canvas->width];
        int end = canvas->width;
        while (end > 0 && row[end - 1].glyph == L' ')
            end--;
        for (int x = 0; x < end; x++) {
            if (row[x].glyph >= 0x80)
                fprintf(out, "%lc", (wint_t)row[x].glyph);
            else if (row[x].glyph)
                putc(row[x].glyph, out);
        }
        putc('\n', out);
    }
}

Area area_part(Area area, int x, int y, int width, int height) {
    int left = int_clamp(x, 0, area.width), right = int_clamp(x + width, left, area.width);
    int top = int_clamp(y, 0, area.height), bottom = int_clamp(y + height, top, area.height);
    return (Area){area.canvas, area.x + left, area.y + top, right - left, bottom - top};
}

Area area_take_top(Area *area, int height) {
    Area strip = area_part(*area, 0, 0, area->width, height);
    area->y += strip.height;
    area->height -= strip.height;
    return strip;
}

Area area_take_bottom(Area *area, int height) {
    Area strip = area_part(*area, 0, area->height - height, area->width, height);
    area->height -= strip.height;
    return strip;
}

Area area_take_left(Area *area, int width) {
    Area strip = area_part(*area, 0, 0, width, area->height);
    area->x += strip.width;
    area->width -= strip.width;
    return strip;
}

Area area_take_right(Area *area, int width) {
    Area strip = area_part(*area, area->width - width, 0, width, area->height);
    area->width -= strip.width;
    return strip;
}

bool area_contains(Area area, int canvas_x, int canvas_y) {
    return canvas_x >= area.x && canvas_x < area.x + area.width && canvas_y >= area.y &&
           canvas_y < area.y + area.height;
}

static wchar_t ascii_stand_in(wchar_t glyph) {
    static const wchar_t drawn[] = L"─│╭╮╰╯▁▂▃▄▅▆▇█▏▎▍▌▋▊▉▒░━┄·…▲▼←→↑↓●µ";
    static const wchar_t ascii[] = L"-|++++__..==##|||####=:=-.~^v<>^vOu";
    _Static_assert(sizeof drawn == sizeof ascii, "each glyph has a stand-in");
    const wchar_t *found = wcschr(drawn, glyph);
    return found ? ascii[found - drawn] : L'?';
}

void draw_glyph(Area area, int x, int y, Style style, wchar_t glyph) {
    if (x < 0 || x >= area.width || y < 0 || y >= area.height)
        return;
    Canvas *canvas = area.canvas;
    Cell *cell = &canvas->cells[(area.y + y) * canvas->width + area.x + x];
    /* Half of a wide character cannot stand alone. */
    if (!cell->glyph && glyph)
        cell[-1].glyph = L' ';
    if (area.x + x + 1 < canvas->width && !cell[1].glyph)
        cell[1].glyph = L' ';
    *cell = (Cell){glyph >= 0x80 && !canvas->unicode ? ascii_stand_in(glyph) : glyph, style};
}

void draw_fill(Area area, Style style, wchar_t glyph) {
    for (int y = 0; y < area.height; y++)
        for (int x = 0; x < area.width; x++)
            draw_glyph(area, x, y, style, glyph);
}

/* Takes one character off UTF-8 text, whatever the locale. Its columns may be 0. */
static wchar_t next_glyph(const char **text, int *columns) {
    uint32_t code;
    *text += text_next(*text, &code);
    wchar_t glyph = (wchar_t)code;
    *columns = 1;
    if (glyph < 0x80)
        return glyph;
    /* Without UTF-8 nothing has a width, and draw_glyph finds a stand-in. */
    if (wcwidth(glyph) < 0)
        return MB_CUR_MAX == 1 ? glyph : L'?';
    *columns = wcwidth(glyph);
    return glyph;
}

int text_columns(const char *text) {
    int total = 0;
    for (int columns; *text; total += columns)
        next_glyph(&text, &columns);
    return total;
}

int draw_text(Area area, int x, int y, Style style, const char *text) {
    for (int columns, start = x; *text; x += columns) {
        wchar_t glyph = next_glyph(&text, &columns);
        if (x + columns > area.width) {
            if (start < area.width)
                draw_glyph(area, area.width - 1, y, style, L'…');
            return area.width;
        }
        if (columns == 0 || x < 0)
            continue;
        draw_glyph(area, x, y, style, glyph);
        if (columns == 2)
            draw_glyph(area, x + 1, y, style, area.canvas->unicode ? 0 : L' ');
    }
    return x;
}

int draw_format(Area area, int x, int y, Style style, const char *format, ...) {
    char text[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    return draw_text(area, x, y, style, text);
}

void draw_right(Area area, int end, int y, Style style, const char *text) {
    draw_text(area, end - text_columns(text), y, style, text);
}

Area draw_box(Area area, const char *title, const char *note) {
    int right = area.width - 1, bottom = area.height - 1;
    draw_fill(area_part(area, 0, 0, area.width, 1), STYLE_DIM, L'─');
    draw_fill(area_part(area, 0, bottom, area.width, 1), STYLE_DIM, L'─');
    draw_fill(area_part(area, 0, 0, 1, area.height), STYLE_DIM, L'│');
    draw_fill(area_part(area, right, 0, 1, area.height), STYLE_DIM, L'│');
    draw_glyph(area, 0, 0, STYLE_DIM, L'╭');
    draw_glyph(area, right, 0, STYLE_DIM, L'╮');
    draw_glyph(area, 0, bottom, STYLE_DIM, L'╰');
    draw_glyph(area, right, bottom, STYLE_DIM, L'╯');
    Area edge = area_part(area, 2, 0, area.width - 4, 1);
    int used = draw_format(edge, 0, 0, STYLE_TITLE, " %s ", title);
    int note_x = edge.width - text_columns(note) - 2;
    if (*note && note_x > used)
        draw_format(edge, note_x, 0, STYLE_PLAIN, " %s ", note);
    return area_part(area, 2, 1, area.width - 4, area.height - 2);
}
