"""Settings and cards in a document are for owners, under whatever name they are stored."""

import msgspec.inspect as types
from folkmoot.actors.cards import Card
from folkmoot.actors.settings.run import RunSettings
from folkmoot.runtime.operations.admin.messages import OWNERS_FIELDS
from support import schema


def holds_settings(kind):
    if isinstance(kind, types.StructType):
        inner = (field.type for field in kind.fields)
        return kind.cls in (RunSettings, Card) or any(map(holds_settings, inner))
    inner = [getattr(kind, name, None) for name in ("item_type", "value_type", "type")]
    inner += [*getattr(kind, "types", ()), *getattr(kind, "item_types", ())]
    return any(map(holds_settings, filter(None, inner)))


def test_every_field_of_a_document_that_holds_settings_or_cards_is_masked():
    documents = [types.type_info(kind) for kind in schema.DOCUMENTS.values()]
    fields = [field for document in documents for field in getattr(document, "fields", ())]
    holding = {field.encode_name for field in fields if holds_settings(field.type)}
    assert "cards" in holding
    assert holding <= OWNERS_FIELDS
