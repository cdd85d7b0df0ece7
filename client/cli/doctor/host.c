#include "client/cli/doctor/host.h"

#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#include "client/cli/util/failure.h"
#include "client/cli/util/identity.h"

#define PCI_DEVICES "/sys/bus/pci/devices"
#define DISPLAY_CLASS "0x03"
#define ACCELERATOR_CLASS "0x12"

static const struct {
    const char *name, *pci_id, *driver, *driver_advice;
    const char *nodes[3]; /* that all of its cards need */
    const char *node_advice;
} vendors[VENDOR_COUNT] = {
    [AMD] = {"AMD",
             "0x1002",
             "amdgpu",
             "install the card's firmware (firmware-amd-graphics) and bind it to amdgpu; "
             "'dmesg | grep amdgpu' says why that driver did not take it",
             {"/dev/kfd"},
             "give a container --device /dev/kfd --device /dev/dri, and a service no "
             "PrivateDevices; on the host, the kernel needs CONFIG_HSA_AMD"},
    [NVIDIA] = {"NVIDIA",
                "0x10de",
                "nvidia",
                "install NVIDIA's own driver (nvidia-driver) and reboot; under Secure Boot its "
                "module must be signed",
                {"/dev/nvidiactl", "/dev/nvidia-uvm"},
                "run 'nvidia-modprobe -c 0; nvidia-modprobe -u -c 0' as root, which a sandboxed "
                "daemon cannot do for itself; give a container --gpus all"},
};

struct path {
    char text[PATH_MAX];
};

/* `name` as it is seen from here. */
static struct path below_root(const struct host *host, const char *name)
{
    struct path path;

    snprintf(path.text, sizeof path.text, "%s%s", host->root, name);
    return path;
}

static struct path card_file(const struct host *host, const char *card, const char *name)
{
    return below_root(host, phrase_of(PCI_DEVICES "/%s/%s", card, name).text);
}

static void examine_permissions(const struct host *host, struct findings *findings,
                                const char *node, const struct stat *about)
{
    struct phrase group = group_phrase(about->st_gid), user = user_phrase(host->user->uid);
    bool group_may = (about->st_mode & (S_IRGRP | S_IWGRP)) == (S_IRGRP | S_IWGRP);
    struct phrase advice =
        group_may && about->st_gid != 0
            ? phrase_of("run 'usermod -aG %s %s', or give the service SupplementaryGroups=%s, "
                        "and restart the daemon; a user's own needs a new login",
                        group.text, user.text, group.text)
            : phrase_of("have a udev rule give it mode 0660 and a group of %s's", user.text);

    if (credentials_allow(host->user, below_root(host, node).text, about))
        findings_add(findings, VERDICT_OK, "permissions", NULL, "%s may open %s", user.text, node);
    else
        findings_add(findings, VERDICT_PROBLEM, "permissions", advice.text,
                     "the daemon's user, %s, may not open %s (%s:%s, mode %04o)", user.text, node,
                     user_phrase(about->st_uid).text, group.text, about->st_mode & 07777);
}

static void examine_node(const struct host *host, struct findings *findings, enum vendor vendor,
                         const char *node)
{
    struct stat about;

    if (stat(below_root(host, node).text, &about) != 0)
        findings_add(findings, VERDICT_PROBLEM, "device node", vendors[vendor].node_advice,
                     "%s: %s", node, strerror(errno));
    else if (host->user)
        examine_permissions(host, findings, node, &about);
}

static int is_render_node(const struct dirent *entry)
{
    return starts_with(entry->d_name, "renderD");
}

/* The node of this one card; empty if its driver does not say. */
static struct phrase node_of_card(const struct host *host, enum vendor vendor, const char *card)
{
    struct phrase node = {""};

    if (vendor == AMD) {
        struct dirent **entries = NULL;

        for (int i = scandir(card_file(host, card, "drm").text, &entries, is_render_node, NULL);
             i > 0; i--) {
            node = phrase_of("/dev/dri/%s", entries[i - 1]->d_name);
            free(entries[i - 1]);
        }
        free(entries);
        return node;
    }

    struct phrase name = phrase_of("/proc/driver/nvidia/gpus/%s/information", card);
    FILE *information = fopen(below_root(host, name.text).text, "re");
    char line[256];
    unsigned minor;

    if (!information)
        return node;
    while (fgets(line, sizeof line, information))
        if (sscanf(line, "Device Minor: %u", &minor) == 1)
            node = phrase_of("/dev/nvidia%u", minor);
    fclose(information);
    return node;
}

/* Returns whether the card has the driver that computing needs. */
static bool examine_card(const struct host *host, struct findings *findings, enum vendor vendor,
                         const char *card)
{
    char link[PATH_MAX] = "";
    bool bound = readlink(card_file(host, card, "driver").text, link, sizeof link - 1) > 0;
    const char *driver = basename(link), *wanted = vendors[vendor].driver;

    findings_add(findings, VERDICT_OK, "hardware", NULL, "an %s GPU is at %s", vendors[vendor].name,
                 card);
    if (strcmp(driver, wanted) != 0) {
        findings_add(findings, VERDICT_PROBLEM, "driver", vendors[vendor].driver_advice,
                     "it has %s%s, but needs %s", bound ? "the driver " : "no driver", driver,
                     wanted);
        return false;
    }
    findings_add(findings, VERDICT_OK, "driver", NULL, "it has the driver %s", driver);

    struct phrase node = node_of_card(host, vendor, card);

    if (*node.text)
        examine_node(host, findings, vendor, node.text);
    return true;
}

/* A card's sound and bridge functions have the same vendor. */
static bool is_gpu_of(const struct host *host, enum vendor vendor, const char *card)
{
    struct phrase class = phrase_from_file(card_file(host, card, "class").text);
    struct phrase id = phrase_from_file(card_file(host, card, "vendor").text);

    return strcmp(id.text, vendors[vendor].pci_id) == 0 &&
           (starts_with(class.text, DISPLAY_CLASS) || starts_with(class.text, ACCELERATOR_CLASS));
}

void host_examine(struct host *host, struct findings *findings)
{
    struct dirent **cards = NULL;
    int count = scandir(below_root(host, PCI_DEVICES).text, &cards, NULL, alphasort);

    for (enum vendor vendor = 0; vendor < VENDOR_COUNT; vendor++) {
        unsigned problems = findings->problems;
        bool driven = false;

        for (int i = 0; i < count; i++) {
            if (!is_gpu_of(host, vendor, cards[i]->d_name))
                continue;
            host->has_card[vendor] = true;
            driven |= examine_card(host, findings, vendor, cards[i]->d_name);
        }
        for (const char *const *node = vendors[vendor].nodes; driven && *node; node++)
            examine_node(host, findings, vendor, *node);
        host->at_fault[vendor] = findings->problems > problems;
    }
    if (!host->has_card[AMD] && !host->has_card[NVIDIA])
        findings_add(findings, VERDICT_NOTE, "hardware", NULL,
                     "no AMD or NVIDIA GPU is on the PCI bus; the CPU gives the same results");
    while (count > 0)
        free(cards[--count]);
    free(cards);
}
