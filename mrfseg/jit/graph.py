"""`kernel` and `inline` for code that walks a graph, site by site.

Its inner loops run over a few labels or directions, where the unrolling and vectorising that
LLVM does by default cost more than they save, so they are left as written. And an index is
never counted from the end: it must not be negative.
"""

from typing import Any

from numba.core import compiler, compiler_machinery, lowering, typed_passes, types

from mrfseg.jit import kernels
from mrfseg.jit.kernels import Function


def kernel(function: Function) -> Function:
    """Compile a function that Python calls."""
    return kernels.kernel(function, pipeline_class=_Compiler)


def inline(function: Function) -> Function:
    """Let kernels call a function."""
    return kernels.inline(function, pipeline_class=_Compiler)


def _unsigned(signature: Any) -> Any:
    """Return the signature of an indexing operation, with whole-number indices unsigned."""
    array, index, *value = signature.args
    if isinstance(array, types.Array):
        if isinstance(index, types.Integer):
            index = types.uintp
        elif isinstance(index, types.UniTuple) and isinstance(index.dtype, types.Integer):
            index = types.UniTuple(types.uintp, len(index))
    return signature.replace(args=(array, index, *value))


class _Lower(lowering.Lower):
    def pre_lower(self) -> None:
        super().pre_lower()
        self.function.attributes.add("optsize")

    def lower_getitem(self, resty: Any, expr: Any, value: Any, index: Any, signature: Any) -> Any:
        return super().lower_getitem(resty, expr, value, index, _unsigned(signature))

    def lower_setitem(self, target: Any, index: Any, value: Any, signature: Any) -> Any:
        return super().lower_setitem(target, index, value, _unsigned(signature))


@compiler_machinery.register_pass(mutates_CFG=True, analysis_only=False)
class _Lowering(typed_passes.NativeLowering):
    _name = "mrfseg_graph_lowering"
    lowering_class = _Lower


class _Compiler(compiler.CompilerBase):
    def define_pipelines(self) -> list[Any]:
        pipeline = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        pipeline.passes = [
            (_Lowering if step is typed_passes.NativeLowering else step, about)
            for step, about in pipeline.passes
        ]
        pipeline.finalize()
        return [pipeline]
