from nade._core.families cimport Family
from nade._core.sites cimport Nodes, Site, Workspace


cdef void write_nodes(
    Family family, Workspace* ws, const Site* site, const Nodes* nodes
) noexcept nogil
