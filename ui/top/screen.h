/* Lays out the whole screen. */
#ifndef ISOGC_UI_TOP_SCREEN_H
#define ISOGC_UI_TOP_SCREEN_H

#include "ui/top/view.h"

/* The view must be arranged, and the model's focus must be what it wanted. Drawing changes only the
 * view's scrolls and hotspots. */
void draw_screen(Area area, const Model *model, View *view, const PidSet *only);

/* "3 running, 1 ended  heap 210M  lost 12.0M" */
void describe_model(const Model *model, char *text, size_t size);

#endif
