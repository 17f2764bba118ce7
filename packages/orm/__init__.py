"""What the packages for Django and SQLAlchemy share. Each has a link to this folder, `_orm`."""
