"""What can be done with originals and attachments: restore them, read them again, list and save them."""
