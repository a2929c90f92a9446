/* Boots a plain main() on a Cortex-M. Its output and exit code leave through semihosting. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define FAULT_EXIT_CODE 139

extern char data_in_flash[], data_start[], data_end[], bss_start[], bss_end[], stack_top[];

int main(void);
void initialise_monitor_handles(void);

void reset(void)
{
    memcpy(data_start, data_in_flash, (size_t)(data_end - data_start));
    memset(bss_start, 0, (size_t)(bss_end - bss_start));
    initialise_monitor_handles();
    exit(main());
}

static void fault(void)
{
    _exit(FAULT_EXIT_CODE);
}

/* The other faults are off after a reset, and so become hard faults. */
__attribute__((section(".vectors"), used)) static const struct {
    void *stack;
    void (*reset)(void), (*nmi)(void), (*hard_fault)(void);
} vectors = {stack_top, reset, fault, fault};
