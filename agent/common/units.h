/* Sizes, durations and counts, as people read and type them. */
#ifndef ISOGC_AGENT_COMMON_UNITS_H
#define ISOGC_AGENT_COMMON_UNITS_H

#include <stdbool.h>
#include <stdint.h>

#define MILLISECOND UINT64_C(1000000)
#define SECOND (1000 * MILLISECOND)
#define MINUTE (60 * SECOND)
#define HOUR (60 * MINUTE)
#define DAY (24 * HOUR)
#define MEBIBYTE (UINT64_C(1) << 20)

/* Returned by value, for printf("%s", format_bytes(n).text). */
typedef struct {
    char text[32];
} Formatted;

Formatted format_bytes(uint64_t bytes);  /* "512 B", "1.50 MiB", "230 GiB" */
Formatted format_duration(uint64_t ns);  /* "850 ns", "312 us", "1.25 ms", "3m 20s", "2d 4h" */
Formatted format_count(uint64_t count);  /* "1,234,567" */
Formatted format_time(uint64_t unix_ns); /* "2027-01-02 08:13:25", in local time */

/* For round numbers on an axis: "10.0 ms" becomes "10 ms". */
Formatted without_zeros(Formatted number);

/* "4096", "512M", "512MiB", "1.5 gb": any letter case, and every prefix is a power of 1,024. */
bool parse_bytes(const char *text, uint64_t *bytes);

/* "500us", "1.5ms", "90s", "5m", "2 hours", "7d", "1h30m". A bare number is seconds. */
bool parse_duration(const char *text, uint64_t *ns);

/* A whole decimal number from 0 to `most`. */
bool parse_count(const char *text, uint64_t most, uint64_t *count);

uint64_t now_monotonic_ns(void);
uint64_t now_unix_ns(void);

#endif
