/* What passes between symbols.c and its helper process, and the helper's reader of ELF files. */
#ifndef ISOGC_AGENT_SYMBOLS_HELPER_H
#define ISOGC_AGENT_SYMBOLS_HELPER_H

#include "agent/symbols.h"

/* A program that links symbols_helper.c becomes the helper when run as HELPER_NAME UID GID, with a
 * SOCK_SEQPACKET socket and the watched process's root directory at these descriptors. */
extern const char HELPER_NAME[];
enum { HELPER_SOCKET = 3, HELPER_ROOT = 4 };

typedef struct {
    Module module;    /* its path is terminated, and build_id_bytes is in range */
    uint64_t address; /* a return address in the ELF file */
    pid_t pid;
} Question;

/* The answer is one message: for each frame, innermost first, the function, the file and the line
 * in decimal, each ended by a zero byte. It has at least one frame, if only a blank one. */
enum { ANSWER_BYTES = 32768, NAME_BYTES = 1024 };

/* The working directory stands for the process's root. Returns the answer's length. */
size_t symbols_answer(const Question *question, char answer[ANSWER_BYTES]);

#endif
