"""The C for each op of StableHLO. A rule is one function; to add an op, add one to a table."""

from modelbuild_xla.c_library.ops import control, elementwise, indexing, layout, products, reductions, spectra

RULES = {
    **control.RULES,
    **elementwise.RULES,
    **indexing.RULES,
    **layout.RULES,
    **products.RULES,
    **reductions.RULES,
    **spectra.RULES,
}
