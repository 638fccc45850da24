/* The process list. */
#ifndef ISOGC_UI_TOP_LIST_H
#define ISOGC_UI_TOP_LIST_H

#include "ui/top/view.h"

/* The titles, then a line for each of the view's rows that fits. */
void draw_list(Area area, View *view);

void draw_sort_menu(Area area, View *view);

/* Every column of every row, as plain text. */
void print_list(View *view, bool unicode, FILE *out);

#endif
