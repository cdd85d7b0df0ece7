"""A release's .proto is a subset of today's."""

import pytest
from google.protobuf.descriptor_pb2 import FileDescriptorSet

from release.versions import run

pytestmark = pytest.mark.plain_build


def declarations_in(scope, messages, enums):
    """Yields all that a peer, or the code that protoc generates for it, relies on."""
    for enum in enums:
        yield from (f"{scope}.{enum.name}.{value.name} = {value.number}" for value in enum.value)
    for message in messages:
        name = f"{scope}.{message.name}"
        yield name
        for field in message.field:
            oneof = field.HasField("oneof_index") and message.oneof_decl[field.oneof_index].name
            kind = f"label {field.label}, type {field.type}{field.type_name}, oneof {oneof}"
            yield f"{name}.{field.name} = {field.number}: {kind} {field.options}"
        yield from declarations_in(name, message.nested_type, message.enum_type)


def declarations_of(version, scratch):
    folder, descriptors = version.prefix / "share/gpureduce", scratch / version.name
    run("protoc", f"-I{folder}", f"--descriptor_set_out={descriptors}", "gpureduce.proto")
    (file,) = FileDescriptorSet.FromString(descriptors.read_bytes()).file
    return {file.syntax, *declarations_in(file.package, file.message_type, file.enum_type)}


def test_every_message_field_and_number_remains(release, today, tmp_path):
    released = declarations_of(release, tmp_path)
    assert len(released) > 200
    assert released - declarations_of(today, tmp_path) == set()
