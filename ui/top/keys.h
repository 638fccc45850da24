/* What each key does, and the words that say so in the help and the key bar. */
#ifndef ISOGC_UI_TOP_KEYS_H
#define ISOGC_UI_TOP_KEYS_H

#include "ui/top/view.h"

/* The key is a byte or one of curses' KEY_ codes. */
Command key_command(const View *view, int key);

void draw_help(Area area, View *view);
void draw_key_bar(Area area, View *view);

#endif
