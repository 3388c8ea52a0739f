"""Records a folder's files byte for byte, outside the user's repository, and puts them back."""
