/* A library for dlopen, with static and thread-local room for pointers. */
enum { SLOTS = 64 };

static void *in_data[SLOTS];
static __thread void *in_thread[SLOTS];

void **plugin_data(void) {
    return in_data;
}

void **plugin_thread_data(void) {
    return in_thread;
}

/* Preloaded, it stands in front of a call that may block, as libfaketime and proxychains do. */
void (*plugin_in_tcdrain)(void);

int tcdrain(int fd) {
    plugin_in_tcdrain();
    return fd;
}
