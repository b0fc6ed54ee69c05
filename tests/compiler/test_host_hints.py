"""An access gets a buffer's alias scope only if it can reach no other buffer."""

import re
from types import SimpleNamespace

from emu.compiler import ir
from emu.compiler.host_hints import add_host_hints

KERNEL = """
define void @kernel(ptr %table, ptr %unknown, i1 %which, i64 %i) {
entry:
  %first = load i64, ptr %table, align 8, !emu_buffer !0
  %second = load i64, ptr %table, align 8, !emu_buffer !1
  %a = inttoptr i64 %first to ptr
  %b = inttoptr i64 %second to ptr
  %offset = add i64 %i, %first
  %row = inttoptr i64 %offset to ptr
  %element = getelementptr float, ptr %row, i64 %i
  %a_either_way = select i1 %which, ptr %a, ptr %element
  %a_or_b = select i1 %which, ptr %a, ptr %b
  %a_or_unknown = select i1 %which, ptr %a, ptr %unknown
  store float 0.0, ptr %a, align 4
  store float 0.0, ptr %b, align 4
  store float 0.0, ptr %a_either_way, align 4
  store float 0.0, ptr %a_or_b, align 4
  store float 0.0, ptr %a_or_unknown, align 4
  ret void
}
"""


def test_only_an_access_to_one_known_buffer_gets_its_scope():
    module = ir.Module(KERNEL)
    add_host_hints(SimpleNamespace(kernel=module, entry="kernel"))
    scopes = dict(re.findall(r"store float 0.0, ptr %(\w+), align 4, !alias.scope (!\d+)", str(module)))
    assert scopes.keys() == {"a", "b", "a_either_way"}
    assert scopes["a"] == scopes["a_either_way"] != scopes["b"]
