#pragma once

/// Compiles a function twice, and runs the copy with AVX2 and FMA where the CPU has them. ThreadSanitizer cannot start
/// a program that chooses so.
#ifndef __SANITIZE_THREAD__
#define SWAFLOW_VECTORISED [[gnu::target_clones("arch=x86-64-v3", "default")]]
#else
#define SWAFLOW_VECTORISED
#endif
