#include "client/cli/doctor/causes.h"

#include <fnmatch.h>
#include <string.h>

#include "client/cli/util/failure.h"

#define ANY_VENDOR VENDOR_COUNT

#define ROCM_ADVICE \
    "install a ROCm that knows this GPU in /opt/rocm, or name its lib folder in gpu-library-path"

#define NVRTC_ADVICE(wheel) \
    "run 'sudo pip install --target /opt/nvrtc " wheel "', and restart the daemon"

static const char *const runtimes[VENDOR_COUNT] = {[AMD] = "hip", [NVIDIA] = "cuda"};

/* What a vendor's compiler or runtime says of a GPU that it does not know. Only its words tell. */
static const struct symptom {
    const char *pattern;
    enum vendor vendor;
    const char *advice;
} unknown_architectures[] = {
    {"*invalid target ID*", AMD, ROCM_ADVICE},
    {"*: Aborted*", AMD, "hipRTC 5 aborts on a GPU that it does not know; " ROCM_ADVICE},
    {"*no*binary*for*gpu*", AMD,
     "install a ROCm that knows this GPU, and unset HSA_OVERRIDE_GFX_VERSION"},
    {"*gpu-architecture*", NVIDIA,
     "install an NVRTC that knows this GPU: a newer one for a new card, and 12 for one before "
     "Turing"},
};

/* The first that matches counts, and the last matches any cause. */
static const struct remedy {
    gred_gpu_cause cause;
    enum vendor vendor;
    const char *topic, *advice;
} remedies[] = {
    {GRED_CAUSE_DISABLED, ANY_VENDOR, "configuration",
     "to use a GPU, drop --device cpu, or 'device = cpu' in its file, and restart the daemon"},
    {GRED_CAUSE_NO_SUCH_NUMBER, ANY_VENDOR, "configuration",
     "set gpu-device to a GPU that the daemon sees; they count from 0"},

    {GRED_CAUSE_NO_RUNTIME, AMD, "library",
     "install the HIP runtime (libamdhip64-5, or ROCm's hip-runtime-amd), and restart the daemon"},
    {GRED_CAUSE_NO_RUNTIME, NVIDIA, "library",
     "install the driver's CUDA library (libcuda1), or give a container --gpus all, and restart "
     "the daemon"},
    {GRED_CAUSE_OLD_RUNTIME, ANY_VENDOR, "library",
     "that release is too old; install a later one, and restart the daemon"},
    {GRED_CAUSE_LIBRARY_DENIED, ANY_VENDOR, "library",
     "let the daemon's user read that file and the folders above it, and restart the daemon"},
    {GRED_CAUSE_NO_HIPRTC, ANY_VENDOR, "compiler",
     "install the hipRTC of the same release as the HIP runtime, in that library's folder, and "
     "restart the daemon"},
    {GRED_CAUSE_NEEDS_NVRTC_11, ANY_VENDOR, "compiler", NVRTC_ADVICE("nvidia-cuda-nvrtc-cu11")},
    {GRED_CAUSE_NEEDS_NVRTC_12, ANY_VENDOR, "compiler",
     NVRTC_ADVICE("nvidia-cuda-nvrtc-cu12") "; for Python's own daemon, install gpureduce[cuda]"},

    {GRED_CAUSE_NO_DEVICE, AMD, "device",
     "see that ROCR_VISIBLE_DEVICES, HIP_VISIBLE_DEVICES and the service's DeviceAllow hide no "
     "card, and that rocminfo, run as the daemon's user, lists it; an old card may be beyond this "
     "ROCm"},
    {GRED_CAUSE_NO_DEVICE, NVIDIA, "device",
     "see that CUDA_VISIBLE_DEVICES and the service's DeviceAllow hide no card, and that "
     "nvidia-smi, run as the daemon's user, lists it"},
    {GRED_CAUSE_OLD_DRIVER, ANY_VENDOR, "driver",
     "the driver is older than the runtime needs; update it"},
    {GRED_CAUSE_DRIVER_MISMATCH, ANY_VENDOR, "driver",
     "the kernel module and libcuda are of different releases; reboot after updating the driver"},
    {GRED_CAUSE_NO_FABRIC_MANAGER, ANY_VENDOR, "driver",
     "start nvidia-fabricmanager, and then the daemon"},

    {GRED_CAUSE_COMPILER, ANY_VENDOR, "compiler",
     "the daemon's log names the kernel; hipRTC needs comgr and the device libraries of "
     "its own release, and NVRTC its libnvrtc-builtins"},
    {GRED_CAUSE_WRONG_RESULTS, ANY_VENDOR, "results", WRONG_BITS_ADVICE},
    {GRED_CAUSE_NO_MEMORY, ANY_VENDOR, "memory",
     "stop whatever else fills the GPU, or raise gpu-memory-bytes if it is set"},
    {GRED_CAUSE_OTHER, ANY_VENDOR, "device",
     "look in the daemon's log and in dmesg; gpu-device chooses another card, if there is one"},
};

static struct remedy find_remedy(gred_gpu_cause cause, enum vendor vendor, const char *reason)
{
    const struct remedy *remedy = remedies;

    for (size_t i = 0; i < COUNT(unknown_architectures); i++) {
        const struct symptom *symptom = &unknown_architectures[i];

        if (symptom->vendor == vendor && fnmatch(symptom->pattern, reason, FNM_CASEFOLD) == 0)
            return (struct remedy){cause, vendor, "architecture", symptom->advice};
    }
    while (remedy->cause != GRED_CAUSE_OTHER &&
           (remedy->cause != cause || (remedy->vendor != ANY_VENDOR && remedy->vendor != vendor)))
        remedy++;
    return *remedy;
}

static enum vendor find_vendor(const char *runtime)
{
    enum vendor vendor = 0;

    while (vendor < VENDOR_COUNT && strcmp(runtime, runtimes[vendor]) != 0)
        vendor++;
    return vendor;
}

static bool has_card(const struct host *host, enum vendor vendor)
{
    return vendor == ANY_VENDOR ? host->has_card[AMD] || host->has_card[NVIDIA]
                                : host->has_card[vendor];
}

/* Whether the runtime was loaded, but could not reach a device. */
static bool lies_below_the_runtime(gred_gpu_cause cause)
{
    return cause == GRED_CAUSE_NO_DEVICE || cause == GRED_CAUSE_OLD_DRIVER ||
           cause == GRED_CAUSE_DRIVER_MISMATCH || cause == GRED_CAUSE_NO_FABRIC_MANAGER;
}

static void explain(const gred_gpu_failure *failure, const struct host *host,
                    struct findings *findings)
{
    gred_gpu_cause cause = failure->cause;
    enum vendor vendor = find_vendor(failure->runtime);
    struct remedy remedy = find_remedy(cause, vendor, failure->reason);
    bool usual_without_card = cause == GRED_CAUSE_DISABLED || cause == GRED_CAUSE_NO_RUNTIME ||
                              cause == GRED_CAUSE_NO_DEVICE;
    bool explained =
        vendor != ANY_VENDOR && host->at_fault[vendor] && lies_below_the_runtime(cause);
    bool matters = !explained && (has_card(host, vendor) || !usual_without_card);

    findings_add(findings, matters ? VERDICT_PROBLEM : VERDICT_NOTE, remedy.topic,
                 matters ? remedy.advice : NULL, "%s", failure->reason);
}

/* An older daemon gives only a sentence, which is a problem if it leaves a card unused. */
static void quote_reason(const gred_daemon_info *info, const struct host *host,
                         struct findings *findings)
{
    const char *reason = *info->gpu_name ? info->gpu_earlier_failures : info->no_gpu_reason;
    bool matters = !*info->gpu_name && has_card(host, ANY_VENDOR);

    findings_add(findings, matters ? VERDICT_PROBLEM : VERDICT_NOTE, "configuration",
                 matters ? "see the daemon's log, or update the daemon so that it names the cause"
                         : NULL,
                 "%s", reason);
}

void causes_of_no_card(const gred_daemon_info *info, const struct host *host,
                       struct findings *findings)
{
    bool tried[VENDOR_COUNT + 1] = {false};

    if (!info->gpu_failure_count && (*info->no_gpu_reason || *info->gpu_earlier_failures)) {
        quote_reason(info, host, findings);
        return;
    }
    if (*info->gpu_name)
        tried[find_vendor(info->gpu_runtime)] = true;
    for (size_t i = 0; i < info->gpu_failure_count; i++) {
        tried[find_vendor(info->gpu_failures[i].runtime)] = true;
        explain(&info->gpu_failures[i], host, findings);
    }
    for (enum vendor vendor = 0; vendor < VENDOR_COUNT && !tried[ANY_VENDOR]; vendor++)
        if (host->has_card[vendor] && !tried[vendor])
            findings_add(findings, VERDICT_PROBLEM, "configuration",
                         "set gpu-runtime to auto, and restart the daemon",
                         "the daemon did not try %s", runtimes[vendor]);
}

/* A failed command leaves only its sentence. */
void cause_of_failure(const char *message, const char *runtime, struct findings *findings)
{
    gred_gpu_cause cause = strcasestr(message, "compil")          ? GRED_CAUSE_COMPILER
                           : strcasestr(message, "out of memory") ? GRED_CAUSE_NO_MEMORY
                                                                  : GRED_CAUSE_OTHER;
    struct remedy remedy = find_remedy(cause, find_vendor(runtime), message);

    findings_add(findings, VERDICT_PROBLEM, remedy.topic, remedy.advice, "%s", message);
}
