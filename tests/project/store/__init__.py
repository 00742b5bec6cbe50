LABEL = "from the project's own store"
