"""steadfit compile"""

from steadfit.cli.terminal import progress, show


def compile_kernels() -> None:
    """Compile all numerical kernels now, on all cores, so that no later run waits for them."""
    from steadfit.core.runtime.jit import INTERPRETED
    from steadfit.core.runtime.precompile import listed, precompile

    if INTERPRETED:
        raise ValueError("NUMBA_DISABLE_JIT is set, so nothing can be compiled")
    kernels = listed()
    with progress("Compiling") as advance:
        compiled = precompile(kernels, on_progress=advance)
    if lost := [each for each in kernels if not each.is_cached()]:
        folder = lost[0].kernel.stats.cache_path
        raise ValueError(f"cannot save kernels in {folder}; set NUMBA_CACHE_DIR to a writable folder with room")
    show([f"All {len(kernels)} kernels are cached. This run compiled {compiled}."])
