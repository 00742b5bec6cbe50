"""Voiding a payment and lifting its hold, on the Import page."""

from collections.abc import Callable

import streamlit as st

from pausedesk.dashboard import render, session
from pausedesk.dashboard.identity import who
from pausedesk.models.data import MAX_REASON_LENGTH
from pausedesk.models.money import show
from pausedesk.models.people import Person
from pausedesk.models.refunds import MAX_ID_LENGTH, MEND, Payment


def controls() -> bool:
    """Draw them for whoever may use them. True if the ledger has just changed, so that a preview is out of date."""
    desk = session.desk()
    if not desk.access.may(who(), MEND):
        return False
    remedies = desk.refunds.remedies
    wrong = "Removes a payment that was imported wrongly and has no refund, so that it can be imported again."
    voided = _correct("Void a payment", wrong, "Void it", remedies.void, "voided")
    held = "Makes a held payment refundable again, as when its dispute is won. What went back still counts."
    return _correct("Lift a hold", held, "Lift it", remedies.lift, "no longer held") or voided


def _correct(title: str, explanation: str, label: str, how: Callable[[Person, str, str], Payment], done: str) -> bool:
    key = f"corrected-{label}"
    with st.popover(title, type="tertiary"), st.form(label, border=False):
        st.caption(explanation)
        payment_id = st.text_input("Payment id", max_chars=MAX_ID_LENGTH)
        given = payment_id, st.text_input("Why", max_chars=MAX_REASON_LENGTH)
        if st.form_submit_button(label, type="primary"):
            with session.showing_errors():
                # The second half of a double click shows the result of the first.
                if st.session_state.get(key, (None,))[0] != given:
                    payment = how(who(), *given)
                    st.session_state[key] = given, show(payment.amount, payment.currency)
                render.notice(f"The payment of {st.session_state[key][1]} is {done}.", "green")
                return True
        else:
            # After any other act, such as importing the payment anew, the same words are a new correction.
            st.session_state.pop(key, None)
    return False
