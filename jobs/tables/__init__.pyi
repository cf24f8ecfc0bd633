from .writing import Table as Table
