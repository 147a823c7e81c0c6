"""What an operation takes and returns, and the checks of a call against that."""

from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from shoal._codegen.attributes import Attributes
from shoal._codegen.dtypes import REAL, DType, as_dtype, is_inexact, keeps_kind, resolve_dtype
from shoal._codegen.source import require_identifier
from shoal._primitive.signature import Shape, Signature
from shoal._primitive.sizes import evaluate_size, is_name, names_in


class Declaration:
    def __init__(
        self,
        name: str,
        signature: str,
        dtypes: Sequence[Any],
        attributes: Mapping[str, Any],
        sums: Sequence[int],
        in_place: Mapping[int, int],
    ) -> None:
        self.name = require_identifier("an operation's name", name)
        if not isinstance(signature, str):
            raise TypeError(f"{name}: the signature must be a string, got {signature!r}")
        if not isinstance(attributes, Mapping):
            raise TypeError(
                f"{name}: attributes must be a dict from each name to its type or its default, as "
                f'in {{"steps": int}}, got {attributes!r}'
            )
        self.text = signature
        self.attributes = Attributes(name, attributes)
        try:
            self.signature = Signature.parse(signature)
            self.dtypes = list(
                map(as_dtype, dtypes if isinstance(dtypes, list | tuple) else [dtypes])
            )
            self._check_signature()
            self.sums = self._read_sums(sums)
            self.in_place = self._read_in_place(in_place)
        except ValueError as error:
            raise ValueError(f"{name}: {error}") from None

    @property
    def options(self) -> dict[str, Any]:
        """As `shoal.Op` takes them."""
        return {
            "dtypes": self.dtypes,
            "attributes": self.attributes.declared,
            "sums": self.sums,
            "in_place": self.in_place,
        }

    def generic_dtype(self, dtypes: Sequence[DType]) -> DType | None:
        """T, from the types of operands that have been prepared."""
        pairs = zip(dtypes, self.signature.types, strict=False)
        return next((dtype for dtype, word in pairs if word is None), None)

    def array_dtypes(self, generic: DType | None) -> list[DType]:
        """Those of the operands, then of the results."""
        return [resolve_dtype(word, generic) for word in self.signature.types]

    def result_dtypes(self, *dtypes: DType, **_: object) -> list[DType]:
        return self.array_dtypes(self.generic_dtype(dtypes))[len(dtypes) :]

    def sizes(self, shapes: Sequence[Shape], attributes: Mapping[str, Any]) -> dict[str, Any]:
        """Of every name and expression. An operand's own dimension comes before an attribute."""
        found = {name: x for name, x in self.signature.sizes(shapes).items() if is_name(name)}
        given = {name: int(attributes[name]) for name in sorted(self._names() - found.keys())}
        for name, size in given.items():
            if size < 0:
                raise ValueError(f"{self.name}: the attribute {name} is a size, got {size}")
        named = given | found
        expressions = [x for x in self._dimensions() if not is_name(x)]
        return named | {x: evaluate_size(self.name, x, named) for x in expressions}

    def _dimensions(self) -> list[str]:
        cores = *self.signature.operands, *self.signature.results
        return [x for core in cores for x in core if isinstance(x, str)]

    def _names(self) -> set[str]:
        return {name for x in self._dimensions() for name in names_in(x)}

    def require_arrays(self, operands: Sequence[object]) -> None:
        if len(operands) != len(self.signature.operands):
            raise TypeError(
                f"{self.name} takes {len(self.signature.operands)} operands, as in {self.text}, "
                f"got {len(operands)}. Attributes go by keyword."
            )
        for operand in operands:
            if not isinstance(operand, jax.Array | np.ndarray | np.generic | int | float | complex):
                raise TypeError(
                    f"{self.name} needs arrays, got {type(operand).__name__}. "
                    "Convert it with jnp.asarray."
                )

    def prepare(self, operands: Sequence[Any], attributes: Mapping[str, Any]) -> list[jax.Array]:
        """Checks the shapes, and converts the types."""
        arrays = [self._unwrap_key(i, jnp.asarray(x)) for i, x in enumerate(operands)]
        self._check_shapes([x.shape for x in arrays], attributes)
        dtypes = self.array_dtypes(self._choose_generic_dtype(arrays))
        for dtype in dtypes:
            if jax.dtypes.canonicalize_dtype(dtype) != dtype:
                raise TypeError(f"{self.name} uses {dtype}, which needs jax_enable_x64")
        typed = zip(arrays, self.signature.types, dtypes, strict=False)
        for index, (x, word, dtype) in enumerate(typed):
            is_exact = keeps_kind(x.dtype, dtype) if x.weak_type else np.can_cast(x.dtype, dtype)
            if word is not None and not is_exact:
                raise TypeError(f"{self.name} needs {dtype} for operand {index}, got {x.dtype}")
        return [x.astype(dtype) for x, dtype in zip(arrays, dtypes, strict=False)]

    def _unwrap_key(self, index: int, x: jax.Array) -> jax.Array:
        if not jnp.issubdtype(x.dtype, jax.dtypes.prng_key):
            return x
        subject = f"{self.name} got a random key as operand {index}"
        word, core = self.signature.types[index], self.signature.operands[index]
        if (word, core[-1:]) != ("uint32", (2,)):
            raise TypeError(f"{subject}. To take one, write uint32(2) for it in {self.text}.")
        if (generator := str(jax.random.key_impl(x))) != "threefry2x32":
            raise TypeError(f"{subject}, which must be JAX's default kind and not {generator}")
        return jax.random.key_data(x)

    def _check_signature(self) -> None:
        signature = self.signature
        if not self.dtypes:
            raise ValueError("dtypes needs at least one type")
        for word in set(signature.types) - {None, REAL}:
            as_dtype(word)
        if None not in signature.types[: len(signature.operands)] and {None, REAL} & {
            *signature.types
        }:
            raise ValueError(f"{self.text} has no operand of the generic type, which it uses")
        known = {x for core in signature.operands for x in core}
        for name in sorted(self._names()):
            if name not in known and self.attributes.types.get(name) is not int:
                raise ValueError(
                    f"no operand of {self.text} has the dimension {name}. "
                    f'Give its size as an attribute: attributes={{"{name}": int}}.'
                )

    def _read_sums(self, sums: Sequence[int]) -> list[int]:
        if not isinstance(sums, list | tuple | range):
            raise TypeError(f"{self.name}: sums is a list of results' positions, got {sums!r}")
        found = sorted({self._require_position("sums", "result", x) for x in sums})
        for generic in self.dtypes:
            results = self.array_dtypes(generic)[len(self.signature.operands) :]
            for dtype in (results[i] for i in found):
                if dtype.itemsize < 4 and not is_inexact(dtype):
                    raise ValueError(f"a sum of integers needs at least 32 bits, got {dtype}")
        return found

    def _read_in_place(self, in_place: Mapping[int, int]) -> dict[int, int]:
        if not isinstance(in_place, Mapping):
            raise TypeError(
                f"{self.name}: in_place is a dict from an operand's position to its result's, as "
                f"in {{0: 0}}, got {in_place!r}"
            )
        signature, found = self.signature, dict[int, int]()
        for key, value in in_place.items():
            operand = self._require_position("in_place", "operand", key)
            result = self._require_position("in_place", "result", value)
            if result in (*found.values(), *self.sums):
                raise ValueError(f"result {result} is in in_place twice, or also in sums")
            words = signature.types[operand], signature.types[len(signature.operands) + result]
            if words[0] != words[1] or signature.operands[operand] != signature.results[result]:
                raise ValueError(
                    f"result {result} updates operand {operand}, so the two must be written alike "
                    f"in {self.text}"
                )
            found[operand] = result
        return found

    def _require_position(self, subject: str, kind: str, position: Any) -> int:
        count = len(self.signature.operands if kind == "operand" else self.signature.results)
        if isinstance(position, bool) or position not in range(count):
            raise ValueError(
                f"{self.text} has {kind}s 0 to {count - 1}, and {subject} has {position!r}"
            )
        return int(position)

    def _choose_generic_dtype(self, arrays: Sequence[jax.Array]) -> DType | None:
        generic = [x for x, word in zip(arrays, self.signature.types, strict=False) if word is None]
        if not generic:
            return None
        found = dtype = jnp.result_type(*generic)
        if all(x.weak_type for x in generic) and dtype not in self.dtypes:
            dtype = next((x for x in self.dtypes if keeps_kind(found, x)), found)
        elif not is_inexact(dtype) and dtype not in self.dtypes:
            dtype = np.dtype(np.float64 if dtype.itemsize == 8 else np.float32)
        if dtype not in self.dtypes:
            names = ", ".join(each.name for each in self.dtypes)
            raise TypeError(f"{self.name} is declared for {names}, got {found}")
        return dtype

    def _check_shapes(self, shapes: Sequence[Shape], attributes: Mapping[str, Any]) -> None:
        def mismatch(reason: str) -> ValueError:
            listed = " and ".join(map(str, shapes))
            return ValueError(f"{self.name} needs {self.text}, got shapes {listed}: {reason}")

        sizes: dict[str | int, Any] = {}
        for index, (shape, core) in enumerate(zip(shapes, self.signature.operands, strict=True)):
            if len(shape) < len(core):
                raise mismatch(f"operand {index} has too few dimensions")
            for name, size in zip(core, shape[len(shape) - len(core) :], strict=True):
                if isinstance(name, int) and size != name:
                    raise mismatch(f"operand {index} has {size} in place of {name}")
                if sizes.setdefault(name, size) != size:
                    raise mismatch(f"{name} is both {sizes[name]} and {size}")
        try:
            jnp.broadcast_shapes(*self.signature.batches(shapes))
        except ValueError:
            raise mismatch("the batch dimensions do not broadcast") from None
        for name, size in self.sizes(shapes, attributes).items():
            if sizes.get(name, size) != size:
                raise mismatch(f"{name} is {size}, and an operand has {sizes[name]} in its place")
