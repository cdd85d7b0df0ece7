#include "client/cli/doctor/findings.h"

#include <stdarg.h>

#include "client/cli/util/text.h"

#define MARGIN 24

void findings_add(struct findings *findings, enum verdict verdict, const char *topic,
                  const char *advice, const char *format, ...)
{
    static const char *const verdicts[] = {"ok", "note", "problem"};
    char text[2048];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);

    findings->problems += verdict == VERDICT_PROBLEM;
    if (findings->list) {
        json_array_append_new(findings->list,
                              json_pack("{s:s, s:s, s:o, s:o?}", "verdict", verdicts[verdict],
                                        "topic", topic, "finding", plain_json(text), "advice",
                                        advice ? plain_json(advice) : NULL));
        return;
    }
    printf("%-9s%-*s", verdicts[verdict], MARGIN - 9, topic);
    put_plain(text, stdout);
    if (advice) {
        printf("\n%*s-> ", MARGIN, "");
        put_plain(advice, stdout);
    }
    putchar('\n');
    fflush(stdout);
}
