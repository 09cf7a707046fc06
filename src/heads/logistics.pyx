"""The head of a number. nade._networks.logistics.Logistics defines it.

Here are its derivatives and its distribution function. It takes what is fixed from families.pyx,
its scores from masses.pyx, its values from draws.pyx, and its nodes from quadrature.pyx.
"""

cimport cython
from cython cimport floating
from libc.math cimport NAN, exp, isnan
from libc.stdint cimport uint32_t
from libc.string cimport memset

from nade._core.choices cimport add_logit_divergence, write_variances
from nade._core.dispatch cimport BLOCK
from nade._core.draws cimport draw_values, write_guesses
from nade._core.families cimport (
    FACTORS, JOINT, PRIOR, Context, Family, as_read, atom_at, log_scale_of, mean_of,
)
from nade._core.masses cimport evaluate
from nade._core.parts cimport TIE, Part, latent_of, to_warped
from nade._core.quadrature cimport write_nodes
from nade._core.quantiles cimport Atom, Conditional, Weighted, cumulative, quantile, truncated
from nade._core.reals cimport read, write
from nade._core.sites cimport (
    Draw, Head, Nodes, Site, Workspace, bytes_of, deltas_of, plane, values_of,
)

ROUNDS_UP = TIE  # for Window.nearest
# A logistic's Fisher information of its log scale, and the variance that sets that of its mean
cdef double SCALE_INFORMATION = 1.43, VARIANCE = 3


cdef void write_deltas(
    Family family, const floating* prior, const floating* posterior, const double* weight,
    uint32_t rows, floating* deltas,
) noexcept nogil:
    """A logit's is its posterior share less its prior one. That posterior share also multiplies the
    derivatives by the component's mean and log scale, which are there already."""
    cdef floating[BLOCK] own, share
    cdef floating* by_mean = deltas + family.n_logits * BLOCK
    cdef floating* by_log_scale = by_mean + family.n_components * BLOCK
    cdef Py_ssize_t i, k, r
    for r in range(BLOCK):
        own[r] = <floating>weight[r] if rows >> r & 1 else 0
    for k in range(family.n_logits):
        i = k * BLOCK
        for r in range(BLOCK):
            share[r] = own[r] * posterior[i + r]
            share[r] = share[r] if posterior[i + r] > <floating>1e-25 else 0
        for r in range(BLOCK):
            deltas[i + r] = share[r] - own[r] * prior[i + r]
        if k < family.n_components:
            for r in range(BLOCK):
                by_mean[i + r] *= share[r]
            for r in range(BLOCK):
                by_log_scale[i + r] *= share[r]


cdef inline double precision_of(Family family, int k, double log_scale) noexcept nogil:
    """The information of a mean. Nothing can be learnt of it beyond the width of a bin."""
    cdef const Part* part = &family.parts[k >= family.parts[0].end_component]
    cdef double width = part.bin_widths[k - part.first_component]
    return 1 / (VARIANCE * exp(2 * log_scale) + width * width / 12)


cdef double condition(
    Family family, Workspace* ws, const Site* site, const Context* context, int r, Conditional* out
) noexcept nogil:
    """Describes one row's distribution, from PRIOR. Returns the share that is not missing."""
    cdef const char* prior = plane(ws, site, PRIOR)
    cdef const Part* part
    cdef double share, shift, bottom, top, total = 0, pad = family.pad
    cdef int p, k
    out.n_parts, out.parts, out.n_atoms = family.n_parts, family.parts, 0
    out.step, out.phase = 2 * pad, family.window.grid.phase
    out.components = <Weighted*>plane(ws, site, JOINT)
    out.atoms = <Atom*>plane(ws, site, FACTORS)
    for k in range(family.n_logits):
        total += read(prior, k * BLOCK + r, ws.itemsize)
    for p in range(family.n_parts):
        part, shift = &family.parts[p], context.shift[p][r]
        out.shifts[p], out.lows[p], out.highs[p] = shift, NAN, NAN
        if isnan(shift):
            continue
        out.lows[p], out.highs[p] = context.bounds[p].low[r], context.bounds[p].high[r]
        bottom = to_warped(part, latent_of(part, out.lows[p] - shift - pad, pad, False))
        top = to_warped(part, latent_of(part, out.highs[p] - shift + pad, pad, True))
        for k in range(part.first_component, part.end_component):
            out.components[k].share = read(prior, k * BLOCK + r, ws.itemsize) / total
            out.components[k].logistic = truncated(
                bottom, top, mean_of(family, ws, site, k, r),
                exp(log_scale_of(family, ws, site, k, r)),
            )
        for k in range(part.n_atoms):
            share = read(prior, (part.first_atom + k) * BLOCK + r, ws.itemsize) / total
            if share > 1e-25:
                out.atoms[out.n_atoms] = Atom(
                    share, as_read(family, atom_at(family, part, shift, k))
                )
                out.n_atoms += 1
    return 1 - family.missing * read(prior, (family.n_logits - 1) * BLOCK + r, ws.itemsize) / total


@cython.final
cdef class Logistics(Head):
    cdef Family family

    def __cinit__(self, head):
        self.family = Family(head)
        self.n_inputs = self.family.n_inputs
        self.n_outputs = self.family.n_logits + 2 * self.family.n_components

    def check(self, n_columns):
        self.family.check(n_columns)

    cdef void set_inputs(self, Workspace* ws, const Site* site) noexcept nogil:
        self.family.set_inputs(ws, site)

    cdef void score(self, Workspace* ws, const Site* site, double* log_p) noexcept nogil:
        evaluate(self.family, ws, site, log_p, NULL)

    cdef void differentiate(
        self, Workspace* ws, const Site* site, const double* weight
    ) noexcept nogil:
        cdef char* deltas = deltas_of(ws, site)
        cdef const char* prior = plane(ws, site, PRIOR)
        cdef const char* joint = plane(ws, site, JOINT)
        cdef double[BLOCK] log_p
        cdef uint32_t rows = evaluate(
            self.family, ws, site, log_p, deltas + bytes_of(ws, self.family.n_logits)
        )
        if ws.itemsize == 4:
            write_deltas(self.family, <float*>prior, <float*>joint, weight, rows, <float*>deltas)
        else:
            write_deltas(self.family, <double*>prior, <double*>joint, weight, rows, <double*>deltas)

    cdef void fisher_diagonal(
        self, Workspace* ws, const Site* site, const double* weight
    ) noexcept nogil:
        """What it would be if the component were observed, which bounds the true one"""
        cdef Context context
        cdef double[BLOCK] top, total, own
        cdef char* deltas = deltas_of(ws, site)
        cdef int r, k, at, size = ws.itemsize
        cdef double share
        self.family.prior(ws, site, BLOCK, &context, top, total)
        for r in range(BLOCK):
            own[r] = weight[r] if context.open >> r & 1 else 0
        write_variances(ws, plane(ws, site, PRIOR), own, self.family.n_logits, deltas)
        for k in range(self.family.n_components):
            for r in range(BLOCK):
                share = own[r] * read(plane(ws, site, PRIOR), k * BLOCK + r, size)
                at = (self.family.n_logits + k) * BLOCK + r
                write(
                    deltas, at + self.family.n_components * BLOCK, size, share * SCALE_INFORMATION
                )
                share *= self.family.components[k].unit ** 2
                write(
                    deltas, at, size,
                    share * precision_of(self.family, k, log_scale_of(self.family, ws, site, k, r)),
                )

    cdef void add_divergence(
        self, Workspace* ws, Workspace* other, const Site* site, double* total
    ) noexcept nogil:
        """With the component observed, and each mean's move taken at the narrower of its scales"""
        cdef Context context
        cdef double[BLOCK] top, sums, own
        cdef const char* z = self.family.prior(ws, site, BLOCK, &context, top, sums)
        cdef const char* other_z = self.family.prior(other, site, BLOCK, &context, top, sums)
        cdef const char* p = plane(ws, site, PRIOR)
        cdef const char* other_p = plane(other, site, PRIOR)
        cdef double before, after, move, share
        cdef int r, k, size = ws.itemsize
        memset(own, 0, sizeof(own))
        add_logit_divergence(ws, z, p, other_z, other_p, self.family.n_logits, own)
        for r in range(ws.block.n_rows):
            for k in range(self.family.n_components):
                before = log_scale_of(self.family, ws, site, k, r)
                after = log_scale_of(self.family, other, site, k, r)
                move = mean_of(self.family, ws, site, k, r)
                move -= mean_of(self.family, other, site, k, r)
                share = (read(p, k * BLOCK + r, size) + read(other_p, k * BLOCK + r, size)) / 2
                own[r] += share * (
                    move * move * precision_of(self.family, k, min(before, after))
                    + SCALE_INFORMATION * (before - after) ** 2
                )
            total[r] += own[r] if context.open >> r & 1 else 0

    cdef void draw(self, Workspace* ws, const Site* site, const Draw* asked) noexcept nogil:
        draw_values(self.family, ws, site, asked)

    cdef void guess(
        self, Workspace* ws, const Site* site, uint32_t rows, double* out
    ) noexcept nogil:
        write_guesses(self.family, ws, site, rows, out)

    def count_nodes(self, rule):
        family = self.family
        each = 2 * len(rule.levels) + 1 if rule.n_steps else len(rule.levels)
        return family.n_logits - family.missing + family.n_components * (each - 1)

    cdef void tabulate(self, Workspace* ws, const Site* site, const Nodes* nodes) noexcept nogil:
        write_nodes(self.family, ws, site, nodes)

    cdef void cumulate(
        self, Workspace* ws, const Site* site, double* below, double* through
    ) noexcept nogil:
        cdef Context context
        cdef Conditional conditional
        cdef double[BLOCK] top, total
        cdef const double* values = values_of(ws, site.column)
        cdef int r
        self.family.prior(ws, site, ws.block.n_rows, &context, top, total)
        for r in range(ws.block.n_rows):
            below[r], through[r] = 0, 1
            if context.open >> r & 1:
                below[r] = condition(self.family, ws, site, &context, r, &conditional)
                if not isnan(values[r]):
                    below[r], through[r] = cumulative(&conditional, as_read(self.family, values[r]))

    cdef void invert(self, Workspace* ws, const Site* site, const double* levels) noexcept nogil:
        cdef Context context
        cdef Conditional conditional
        cdef double[BLOCK] top, total
        cdef double* values = values_of(ws, site.column)
        cdef double present
        cdef int r
        self.family.prior(ws, site, ws.block.n_rows, &context, top, total)
        for r in range(ws.block.n_rows):
            values[r] = NAN
            if context.open >> r & 1:
                present = condition(self.family, ws, site, &context, r, &conditional)
                if levels[r] < present or not self.family.missing:
                    values[r] = quantile(&conditional, levels[r])
