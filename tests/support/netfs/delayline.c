/* delayline NETNS_A IF_A NETNS_B IF_B RTT_MS
 *
 * A wire with latency, for kernels without netem. Makes a TUN device in each of
 * two network namespaces and passes packets between them, holding each one for
 * half the round trip. Segmentation and checksum offload stay on, so a single
 * read or write moves up to 64 KiB whatever the MTU is.
 */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <poll.h>
#include <sched.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

#define NS_PER_S INT64_C(1000000000)

enum {
    MAX_PACKET = 65536 + 64, /* one IP packet and its offload header */
    MAX_QUEUED = 256 << 20,  /* bytes in flight in each direction */
    BATCH = 8,               /* packets read before deadlines are checked again */
};

struct packet {
    struct packet *next;
    int64_t due;
    size_t len;
    char data[];
};

struct lane {
    int from, to;
    struct packet *head, *tail;
    size_t queued;
};

static int64_t now(void)
{
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec * NS_PER_S + t.tv_nsec;
}

static int open_tun(const char *netns, const char *name)
{
    int ns = open(netns, O_RDONLY);
    if (ns < 0 || setns(ns, CLONE_NEWNET) < 0)
        err(1, "%s", netns);
    close(ns);

    struct ifreq req = {.ifr_flags = IFF_TUN | IFF_NO_PI | IFF_VNET_HDR};
    snprintf(req.ifr_name, sizeof req.ifr_name, "%s", name);
    int fd = open("/dev/net/tun", O_RDWR | O_NONBLOCK);
    if (fd < 0 || ioctl(fd, TUNSETIFF, &req) < 0 ||
        ioctl(fd, TUNSETOFFLOAD, TUN_F_CSUM | TUN_F_TSO4) < 0)
        err(1, "TUN device %s", name);
    return fd;
}

static void receive(struct lane *lane, int64_t delay)
{
    for (int i = 0; i < BATCH; i++) {
        static char data[MAX_PACKET];
        ssize_t got = read(lane->from, data, sizeof data);
        if (got < 0 && errno != EAGAIN)
            err(1, "read");
        if (got <= 0 || lane->queued > MAX_QUEUED)
            return;
        size_t len = (size_t)got;
        struct packet *p = malloc(sizeof *p + len);
        if (!p)
            err(1, "malloc");
        memcpy(p->data, data, len);
        p->next = NULL;
        p->due = now() + delay;
        p->len = len;
        if (lane->head)
            lane->tail->next = p;
        else
            lane->head = p;
        lane->tail = p;
        lane->queued += len;
    }
}

static void deliver(struct lane *lane)
{
    int64_t t = now();
    while (lane->head && lane->head->due <= t) {
        struct packet *p = lane->head;
        /* EIO means that the far device is down: the packet is lost. */
        if (write(lane->to, p->data, p->len) < 0 && errno != EIO)
            warn("write");
        lane->head = p->next;
        lane->queued -= p->len;
        free(p);
    }
}

int main(int argc, char **argv)
{
    if (argc != 6)
        errx(2, "usage: delayline NETNS_A IF_A NETNS_B IF_B RTT_MS");
    int64_t delay = (int64_t)(strtod(argv[5], NULL) * 1e6 / 2);
    int a = open_tun(argv[1], argv[2]), b = open_tun(argv[3], argv[4]);
    struct lane lanes[2] = {{.from = a, .to = b}, {.from = b, .to = a}};
    struct pollfd fds[2] = {{.fd = a, .events = POLLIN}, {.fd = b, .events = POLLIN}};

    /* Keep time even while the CPUs are busy. */
    prctl(PR_SET_TIMERSLACK, 1);
    if (sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){.sched_priority = 1}) < 0)
        warn("no real-time priority, so the delay will grow under load");

    for (;;) {
        int64_t t = now(), wait = 60 * NS_PER_S;
        for (int i = 0; i < 2; i++)
            if (lanes[i].head && lanes[i].head->due - t < wait)
                wait = lanes[i].head->due - t;
        if (wait < 0)
            wait = 0;
        struct timespec timeout = {wait / NS_PER_S, wait % NS_PER_S};
        if (ppoll(fds, 2, &timeout, NULL) < 0 && errno != EINTR)
            err(1, "ppoll");
        for (int i = 0; i < 2; i++) {
            if (fds[i].revents)
                receive(&lanes[i], delay);
            deliver(&lanes[i]);
        }
    }
}
