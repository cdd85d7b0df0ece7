/* The run-time compiler behind hipRTC and NVRTC. It needs no device and takes no lock: a program
 * belongs to one thread at a time. */
#ifndef GPUSIM_COMPILE_H
#define GPUSIM_COMPILE_H

#include <stddef.h>

/* Numbered as both vendors number them. */
typedef enum {
    GPUSIM_RTC_OK = 0,
    GPUSIM_RTC_INVALID_INPUT = 3,
    GPUSIM_RTC_INVALID_PROGRAM = 4,
    GPUSIM_RTC_INVALID_OPTION = 5,
    GPUSIM_RTC_COMPILATION = 6,
    GPUSIM_RTC_INTERNAL = 11,
} gpusim_rtc_status;

/* The body of an exported RTC function, as an int for the vendor's enum. */
#define GPUSIM_RTC_CALL(work) (int)(gpusim_call_fails(__func__) ? GPUSIM_RTC_INTERNAL : (work))

struct gpusim_dialect {
    const char *macro;           /* what the vendor's compiler predefines */
    const char *contraction_off; /* the option that every compile must carry */
    const char *architecture_prefix;
};

struct gpusim_program;

enum gpusim_output { GPUSIM_PROGRAM_LOG, GPUSIM_PROGRAM_CODE, GPUSIM_OUTPUTS };

gpusim_rtc_status gpusim_program_create(struct gpusim_program **program, const char *source,
                                        const char *name, int header_count);
gpusim_rtc_status gpusim_program_compile(struct gpusim_program *program,
                                         const struct gpusim_dialect *dialect, int option_count,
                                         const char *const *options);
/* Gives an output's size, its bytes, or both. The log's size counts its NUL. */
gpusim_rtc_status gpusim_program_read(const struct gpusim_program *program,
                                      enum gpusim_output output, size_t *size, char *bytes);
gpusim_rtc_status gpusim_program_destroy(struct gpusim_program **program);

#endif
