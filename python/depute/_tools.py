"""Tools: your own functions, the file tools, and those of MCP servers."""

import functools
import inspect
import types
import typing
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Annotated, Any, Generic, Literal, ParamSpec, TypedDict, TypeVar, Unpack, overload

import docstring_parser
import pydantic
from pydantic.json_schema import GenerateJsonSchema

from depute import _core
from depute._bridge import Scope
from depute._budget import Budget
from depute._caller import Caller
from depute._errors import ConfigError, Veto
from depute._functions import Functions, as_async
from depute._json import Money, StrPath, Time, as_text
from depute._messages import Attachment

P = ParamSpec("P")
R = TypeVar("R")


class _Options(TypedDict, total=False):
    name: str
    description: str
    read_only: bool
    idempotent: bool
    timeout: Time
    max_concurrency: int
    price: Money


class _WithoutTitles(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


class Tool(Generic[P, R]):
    """A function that models may call. It can still be called as the function was. `depute.tool` makes one."""

    def __init__(self, function: Callable[P, R], **options: Unpack[_Options]) -> None:
        if unknown := options.keys() - _Options.__annotations__.keys():
            raise TypeError(f"a tool has no option {', '.join(sorted(unknown))}")
        inner = function.func if isinstance(function, functools.partial) else function
        functools.update_wrapper(self, inner, updated=())
        docs = docstring_parser.parse(inspect.getdoc(inner) or "")
        self.name: str = options.get("name") or getattr(inner, "__name__", type(inner).__name__)
        self.description = options.get("description") or (docs.description or "").strip()
        self._function, self._options = function, options

        described = {parameter.arg_name: parameter.description for parameter in docs.params}
        names = getattr(inspect.unwrap(inner if inspect.isroutine(inner) else type(inner).__call__), "__globals__", {})
        bound = function.keywords if isinstance(function, functools.partial) else {}
        self._callers: list[str] = []
        fields: dict[str, Any] = {}
        for name, parameter in inspect.signature(function).parameters.items():
            if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
                raise ConfigError(f"a model names each argument, so the tool `{self.name}` cannot take `{parameter}`")
            if name in bound:
                continue
            kind = self._resolve(parameter, names)
            if Caller in (kind, *typing.get_args(kind)):
                self._callers.append(name)
            else:
                # An alias, since a field cannot have every name that a parameter can.
                more: dict[str, Any] = {"description": described[name]} if described.get(name) else {}
                hint = Annotated[kind, pydantic.Field(alias=name, **more)]  # type: ignore[valid-type]
                fields[f"p_{name}"] = (hint, ... if parameter.default is parameter.empty else parameter.default)
        self._arguments = pydantic.create_model(self.name, __config__=pydantic.ConfigDict(extra="forbid"), **fields)
        self.parameters = self._arguments.model_json_schema(schema_generator=_WithoutTitles)
        self.parameters.pop("title", None)

    def _resolve(self, parameter: inspect.Parameter, names: dict[str, Any]) -> Any:
        """Each hint by itself, since that of the result or of a bound parameter need not be known at run time."""
        holder = types.SimpleNamespace(__annotations__={"it": parameter.annotation})
        try:
            hint = typing.get_type_hints(holder, names, include_extras=True)["it"]
        except NameError as error:
            why = f"the tool `{self.name}` needs the type of `{parameter.name}` at the top of its module: {error}"
            raise ConfigError(why) from error
        return Any if hint is parameter.empty else hint

    def __get__(self, instance: object, owner: type | None = None) -> "Tool[..., R]":
        """As a method, it is a tool of its instance."""
        return self if instance is None else Tool(types.MethodType(self._function, instance), **self._options)

    def __call__(self, *arguments: P.args, **keywords: P.kwargs) -> R:
        return self._function(*arguments, **keywords)

    def _spec(self, functions: Functions) -> dict[str, Any]:
        run, options = as_async(self._function, self._options.get("max_concurrency")), self._options

        async def answer(call: _core.Call, scope: Scope) -> str:
            try:
                given = self._arguments.model_validate_json(call.json)
            except pydantic.ValidationError as error:
                faults = (f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors())
                raise Veto(f"bad arguments: {'; '.join(faults)}") from None
            keywords = {field.removeprefix("p_"): value for field, value in given}
            result = await run(**keywords, **{name: Caller(call, scope) for name in self._callers})
            return Caller(call, scope).attach(result) if isinstance(result, Attachment) else as_text(result)

        return {
            "function": functions.add(f"the tool {self.name}", answer),
            "name": self.name,
            "description": self.description,
            "parameters": self.parameters,
            "effect": "read" if options.get("read_only") else "idempotent" if options.get("idempotent") else "write",
            "timeout": options.get("timeout"),
            "max_concurrency": options.get("max_concurrency"),
            "price": Budget(cost=options["price"]) if "price" in options else None,
        }


@overload
def tool(function: Callable[P, R], /, **options: Unpack[_Options]) -> Tool[P, R]: ...
@overload
def tool(**options: Unpack[_Options]) -> Callable[[Callable[P, R]], Tool[P, R]]: ...
def tool(function: Callable[..., Any] | None = None, /, **options: Unpack[_Options]) -> Any:
    """Makes a tool of a plain or async function, with a schema from its type hints and its docstring.

    A plain function runs in a thread. It may return a `str`, an `Attachment`, or whatever pydantic can turn into JSON.

    Args:
        read_only: It changes nothing, so it needs no approval, is cancelled at once, and may run again after a crash.
        idempotent: It changes something, but may run again after a crash.
        timeout: How long one call may take.
        max_concurrency: The most calls at a time, over all runs.
        price: The US dollars that each call costs, which count against the budget.
    """
    return functools.partial(Tool, **options) if function is None else Tool(function, **options)


@dataclass(frozen=True)
class Workspace:
    """The file tools for one folder: read_file, list_dir, find_files, search_files, write_file and edit_file.

    Args:
        commands: Adds run_command. `sandbox` needs bubblewrap.
        protect: Paths in it that neither those tools nor a sandboxed command may change.
    """

    path: StrPath
    _: KW_ONLY
    commands: Literal["off", "sandbox", "unsandboxed"] = "off"
    protect: Sequence[StrPath] = ()

    def _to_json(self) -> dict[str, Any]:
        return {**vars(self), "path": Path(self.path).absolute()}


class McpServers:
    """The tools of MCP servers, from `{"mcpServers": {…}}` or a JSON file of that. They start with the first run."""

    def __init__(self, config: StrPath | Mapping[str, Any]) -> None:
        self._spec = {"config": dict(config)} if isinstance(config, Mapping) else {"file": Path(config).absolute()}

    def _to_json(self) -> object:
        return self._spec
