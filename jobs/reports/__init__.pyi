from .folders import output_folder as output_folder
from .pictures import Tile as Tile, hits_picture as hits_picture, stored_pictures as stored_pictures
