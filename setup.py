"""Compile `leaderboard.core` with Cython.

Cython cannot inline across modules, and the core's inner loops cross several. So the build joins
the core's modules into one source and compiles that. Without a C compiler the install goes on,
and the same modules run as plain Python.
"""

import ast
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

CORE = Path("leaderboard/core")
JOINED = Path("build/_compiled.py")


class Joiner(ast.NodeTransformer):
    """Collects the core's modules, each after those that it imports."""

    def __init__(self) -> None:
        self.body: list[ast.stmt] = []
        self._joined: set[str] = set()
        self._defined: set[str] = set()
        self._constants: dict[str, int] = {}

    def join(self, module: str) -> None:
        if module in self._joined:
            return
        self._joined.add(module)
        for statement in ast.parse((CORE / f"{module}.py").read_text(encoding="utf-8")).body:
            match statement:
                case ast.ImportFrom(module="__future__"):
                    continue
                case ast.ImportFrom(module=str(sibling), level=1):
                    self.join(sibling)
                    continue
                case ast.AnnAssign(ast.Name(name), ast.Name("Final"), ast.Constant(int(value))):
                    # A module-level name is a dictionary lookup; a literal is free.
                    self._define(name)
                    self._constants[name] = value
                case ast.FunctionDef(name) | ast.ClassDef(name) | ast.Assign([ast.Name(name)]):
                    self._define(name)
            self.body.append(self.visit(statement))

    def _define(self, name: str) -> None:
        if name in self._defined:
            raise SystemExit(f"{name} is defined twice in {CORE}, whose modules share one namespace")
        self._defined.add(name)

    def visit_Name(self, node: ast.Name) -> ast.expr:
        if isinstance(node.ctx, ast.Load) and node.id in self._constants:
            return ast.Constant(self._constants[node.id])
        return node

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        # Cython otherwise asks the interpreter for an error after every call of a C method.
        is_c = {"cfunc", "ccall"} & {ast.unparse(decorator) for decorator in node.decorator_list}
        if is_c and node.returns and ast.unparse(node.returns) in ("i64", "bint", "double"):
            node.decorator_list.append(ast.parse("cython.exceptval(-1, check=True)", mode="eval").body)
        return self.generic_visit(node)


def compiled_core() -> list[Extension]:
    joiner = Joiner()
    for path in sorted(CORE.glob("[a-z]*.py")):
        joiner.join(path.stem)
    source = "import cython\n" + ast.unparse(ast.Module(joiner.body, []))
    JOINED.parent.mkdir(exist_ok=True)
    if not JOINED.exists() or JOINED.read_text(encoding="utf-8") != source:
        JOINED.write_text(source, encoding="utf-8")
    flags = ["-O3", "-g0", "-fno-strict-aliasing", "-fwrapv"]
    # Left alone, the compiler takes the primitives' error paths for bulk and declines to inline them.
    flags.append("-DCYTHON_INLINE=inline __attribute__((always_inline))")
    extensions: list[Extension] = cythonize(  # type: ignore[no-untyped-call]
        Extension("leaderboard.core._compiled", [str(JOINED)], extra_compile_args=flags),
        compiler_directives={
            "language_level": 3,
            "cdivision": True,
            "auto_pickle": False,
            "binding": False,
            "warn.unreachable": False,
        },
    )
    for extension in extensions:
        extension.optional = True
    return extensions


setup(ext_modules=compiled_core())
