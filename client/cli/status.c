/* gpureduce status. It starts no private daemon, which would say nothing about the host's. */
#include <inttypes.h>

#include "commands.h"
#include "failure.h"
#include "text.h"

static json_t *figures_json(const gred_figure *figures, size_t count)
{
    json_t *object = json_object();

    for (size_t i = 0; i < count; i++)
        json_object_set_new(object, figures[i].name, json_integer((json_int_t)figures[i].value));
    return object;
}

static json_t *gpu_json(const gred_daemon_info *info)
{
    if (!*info->gpu_name)
        return json_null();
    return json_pack("{s:o, s:s, s:s, s:I}", "name", plain_json(info->gpu_name), "runtime",
                     info->gpu_runtime, "architecture", info->gpu_architecture, "memory_bytes",
                     (json_int_t)info->gpu_memory_bytes);
}

static int print_as_json(const gred_daemon_info *info)
{
    return print_json(json_pack("{s:s, s:i, s:s, s:{s:s, s:i}, s:o, s:o, s:o, s:o}", "version",
                                info->version, "numerics_version", (int)info->numerics_version,
                                "instance_id", instance_phrase(info).text, "cpu", "variant",
                                info->cpu_variant, "threads", (int)info->cpu_threads, "gpu",
                                gpu_json(info), "no_gpu_reason", plain_json(info->no_gpu_reason),
                                "limits", figures_json(info->limits, info->limit_count), "counters",
                                figures_json(info->counters, info->counter_count)));
}

static void print_figures(const char *heading, const gred_figure *figures, size_t count)
{
    printf("\n%s\n", heading);
    for (const gred_figure *figure = figures; figure < figures + count; figure++) {
        if (strstr(figure->name, "bytes"))
            printf("  %-26s%s\n", figure->name, bytes_phrase(figure->value).text);
        else
            printf("  %-26s%" PRIu64 "\n", figure->name, figure->value);
    }
}

static int print_as_text(const gred_daemon_info *info)
{
    printf("gpureduced %s (numerics version %u, instance %s)\n", info->version,
           info->numerics_version, instance_phrase(info).text);
    printf("CPU: %s, %u thread%s\n", info->cpu_variant, info->cpu_threads,
           info->cpu_threads == 1 ? "" : "s");
    if (*info->gpu_name)
        printf("GPU: %s (%s, %s, %s)\n", info->gpu_name, info->gpu_runtime, info->gpu_architecture,
               bytes_phrase(info->gpu_memory_bytes).text);
    else
        printf("GPU: none; %s\n", info->no_gpu_reason);
    print_figures("Limits", info->limits, info->limit_count);
    print_figures("Counters", info->counters, info->counter_count);
    return 0;
}

int status_command(const struct arguments *arguments, struct session *session)
{
    gred_daemon_info info;

    if (arguments->word_count > 1)
        return fail(EX_USAGE, "status takes no file, but got '%s'", arguments->words[1]);
    TRY(session_join(session, arguments));
    TRY(session_describe(session, &info));
    return arguments->json ? print_as_json(&info) : print_as_text(&info);
}
