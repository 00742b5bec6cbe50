"""Save the answers about a file as a layout, and list or remove those that are saved."""

import streamlit as st

from pausedesk.dashboard import render, session
from pausedesk.dashboard.identity import who
from pausedesk.refunds.files.layouts import Layout
from pausedesk.refunds.files.reading import FileReading
from pausedesk.refunds.saved_layouts import MAX_NAME_LENGTH, summary_of


def listed(saved: list[Layout]) -> None:
    if not saved:
        return
    with st.popover("Saved layouts", type="tertiary"):
        st.caption("To correct one, choose a file that has it, change the answers and save it again.")
        for layout in saved:
            render.text(f"{layout.name}, for {layout.kind}", "section")
            render.text(summary_of(layout), "muted.text")
            if st.button("Remove", key=f"remove-layout-{layout.name}"):
                with session.showing_errors():
                    session.desk().refunds.layouts.remove(who(), layout.name)
                    st.rerun()


def offer(reading: FileReading) -> None:
    """Drawn only where the person has said something that is not saved."""
    said = reading.answers
    name = reading.saved.name if reading.saved and reading.saved.headers == said.headers else ""
    if said == reading.saved or not summary_of(said):
        return
    with st.form("save-layout", border=False), st.container(horizontal=True, vertical_alignment="bottom"):
        label = "Keep these answers for later files with these headers, as"
        name = st.text_input(label, name, MAX_NAME_LENGTH, placeholder="A name", width=410)
        is_clicked = st.form_submit_button("Save the layout")
    if is_clicked:
        with session.showing_errors():
            session.desk().refunds.layouts.save(who(), name, said)
            st.rerun()
