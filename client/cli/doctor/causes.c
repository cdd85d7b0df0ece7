#include "client/cli/doctor/causes.h"

#include <fnmatch.h>

#include "client/cli/util/failure.h"
#include "client/cli/util/text.h"

#define ANY_VENDOR VENDOR_COUNT

#define ROCM_ADVICE \
    "install a ROCm that knows this GPU in /opt/rocm, or name its lib folder in gpu-library-path"

#define NVRTC_ADVICE(wheel) \
    "run 'sudo pip install --target /opt/nvrtc " wheel "', and restart the daemon"

static const char *const runtimes[VENDOR_COUNT] = {[AMD] = "hip", [NVIDIA] = "cuda"};

/* The first that matches counts. The codes are those of hipError_t and CUresult. */
static const struct cause {
    const char *pattern, *topic, *advice;
    enum vendor vendor;
    bool usual; /* on a host without that vendor's cards */
} causes[] = {
    {"*--device cpu*", "configuration",
     "to use a GPU, drop --device cpu, or 'device = cpu' in its file, and restart the daemon",
     ANY_VENDOR, true},
    {"*gpu-device*", "configuration",
     "set gpu-device to a GPU that the daemon sees; they count from 0", ANY_VENDOR, false},

    {"*invalid target ID*", "architecture", ROCM_ADVICE, AMD, false},
    {"*compiler crashed: Aborted*", "architecture",
     "hipRTC 5 aborts on a GPU that it does not know; " ROCM_ADVICE, AMD, false},
    {"*no*binary*for*gpu*", "architecture",
     "install a ROCm that knows this GPU, and unset HSA_OVERRIDE_GFX_VERSION", AMD, false},
    {"*gpu-architecture*", "architecture",
     "install an NVRTC that knows this GPU: a newer one for a new card, and 12 for one before "
     "Turing",
     NVIDIA, false},

    {"*cannot load*Permission denied*", "library",
     "let the daemon's user read that file and the folders above it, and restart the daemon",
     ANY_VENDOR, false},
    {"*needs NVRTC 11*", "compiler", NVRTC_ADVICE("nvidia-cuda-nvrtc-cu11"), NVIDIA, false},
    {"*needs NVRTC 12*", "compiler",
     NVRTC_ADVICE("nvidia-cuda-nvrtc-cu12") "; for Python's own daemon, install gpureduce[cuda]",
     NVIDIA, false},
    {"*cannot load*rtc*", "compiler",
     "install the hipRTC of the same release as the HIP runtime, in that library's folder, and "
     "restart the daemon",
     AMD, false},
    /* An older daemon does not say which NVRTC it needs. */
    {"*cannot load*rtc*", "compiler",
     "install NVRTC (libnvrtc12, or the CUDA toolkit's cuda-nvrtc), or name its folder in the "
     "daemon's LD_LIBRARY_PATH, and restart the daemon",
     NVIDIA, false},
    {"*cannot load* lacks *", "library",
     "that release is too old; install a later one, and restart the daemon", ANY_VENDOR, false},
    {"*cannot load*", "library",
     "install the HIP runtime (libamdhip64-5, or ROCm's hip-runtime-amd), and restart the daemon",
     AMD, true},
    {"*cannot load*", "library",
     "install the driver's CUDA library (libcuda1), or give a container --gpus all, and restart "
     "the daemon",
     NVIDIA, true},

    {"*(code 803)*", "driver",
     "the kernel module and libcuda are of different releases; reboot after updating the driver",
     NVIDIA, false},
    {"*(code 802)*", "driver", "start nvidia-fabricmanager, and then the daemon", NVIDIA, false},
    {"*(code 35)*", "driver", "the driver is older than the runtime needs; update it", ANY_VENDOR,
     false},
    {"*no device*", "device",
     "see that ROCR_VISIBLE_DEVICES, HIP_VISIBLE_DEVICES and the service's DeviceAllow hide no "
     "card, and that rocminfo, run as the daemon's user, lists it; an old card may be beyond this "
     "ROCm",
     AMD, true},
    {"*no device*", "device",
     "see that CUDA_VISIBLE_DEVICES and the service's DeviceAllow hide no card, and that "
     "nvidia-smi, run as the daemon's user, lists it",
     NVIDIA, true},

    {"*compil*", "compiler",
     "the daemon's log names the kernel; hipRTC needs comgr and the device libraries of "
     "its own release, and NVRTC its libnvrtc-builtins",
     ANY_VENDOR, false},
    {"*differs from the CPU*", "results", WRONG_BITS_ADVICE, ANY_VENDOR, false},
    {"*out of memory*", "memory",
     "stop whatever else fills the GPU, or raise gpu-memory-bytes if it is set", ANY_VENDOR, false},
    {"*", "device",
     "look in the daemon's log and in dmesg; gpu-device chooses another card, if there is one",
     ANY_VENDOR, false},
};

static const struct cause *find_cause(const char *message, enum vendor vendor)
{
    const struct cause *cause = causes;

    while ((vendor != ANY_VENDOR && cause->vendor != ANY_VENDOR && cause->vendor != vendor) ||
           fnmatch(cause->pattern, message, FNM_CASEFOLD) != 0)
        cause++;
    return cause;
}

static enum vendor find_vendor(const char *text, const char *after)
{
    enum vendor vendor = 0;

    while (vendor < VENDOR_COUNT &&
           !starts_with(text, phrase_of("%s%s", runtimes[vendor], after).text))
        vendor++;
    return vendor;
}

static void explain_part(const char *part, const struct host *host, struct findings *findings)
{
    enum vendor vendor = find_vendor(part, ": ");
    const struct cause *cause = find_cause(part, vendor);
    bool any_card = host->has_card[AMD] || host->has_card[NVIDIA];
    bool has_card = vendor == ANY_VENDOR ? any_card : host->has_card[vendor];
    bool explained = vendor != ANY_VENDOR && host->at_fault[vendor] && strstr(part, "no device");
    bool matters = !explained && (has_card || !cause->usual);

    findings_add(findings, matters ? VERDICT_PROBLEM : VERDICT_NOTE, cause->topic,
                 matters ? cause->advice : NULL, "%s", part);
}

/* A part's own text may have semicolons too. */
static size_t part_length(const char *reason)
{
    for (const char *joint = reason; (joint = strstr(joint, "; ")); joint++)
        if (find_vendor(joint + strlen("; "), ": ") != ANY_VENDOR)
            return (size_t)(joint - reason);
    return strlen(reason);
}

void causes_of_no_card(const gred_daemon_info *info, const struct host *host,
                       struct findings *findings)
{
    const char *reason = *info->gpu_name ? info->gpu_earlier_failures : info->no_gpu_reason;
    bool tried[VENDOR_COUNT + 1] = {false};

    if (*info->gpu_name)
        tried[find_vendor(info->gpu_runtime, "")] = true;
    while (*reason) {
        char part[1024];
        size_t length = part_length(reason);

        snprintf(part, sizeof part, "%.*s", (int)length, reason);
        tried[find_vendor(part, ": ")] = true;
        explain_part(part, host, findings);
        reason += length + (reason[length] ? strlen("; ") : 0);
    }
    for (enum vendor vendor = 0; vendor < VENDOR_COUNT && !tried[ANY_VENDOR]; vendor++)
        if (host->has_card[vendor] && !tried[vendor])
            findings_add(findings, VERDICT_PROBLEM, "configuration",
                         "set gpu-runtime to auto, and restart the daemon",
                         "the daemon did not try %s", runtimes[vendor]);
}

void cause_of_failure(const char *message, const char *runtime, struct findings *findings)
{
    const struct cause *cause = find_cause(message, find_vendor(runtime, ""));

    findings_add(findings, VERDICT_PROBLEM, cause->topic, cause->advice, "%s", message);
}
