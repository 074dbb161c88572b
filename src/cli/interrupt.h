/* Signals that end the program, put off until it has cleaned up. */
#pragma once

#include "base/error.h"

void ck_interrupts_defer(void);
/* Fails with EINTR once one has come. Any thread may call it. */
int ck_interrupts_check(struct ck_error *err);
/* Ends the program by that signal, if one has come. */
void ck_interrupts_deliver(void);
