"""How the desk reads a source and carries decisions to it. Each kind is whole in its folder."""
