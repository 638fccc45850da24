/* Static data that is loaded and unloaded while the program runs. */
void *plugin_slots[20000];
