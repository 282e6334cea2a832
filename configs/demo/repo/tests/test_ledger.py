from splitbill.ledger import Ledger


def test_balances_cancel_out():
    ledger = Ledger()
    ledger.add("ana", 1000, ["ana", "bo", "cy"])
    ledger.add("bo", 250, ["bo", "cy"])
    assert [ledger.balance(name) for name in ("ana", "bo", "cy")] == [666, -208, -458]
